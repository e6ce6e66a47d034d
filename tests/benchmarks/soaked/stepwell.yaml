model:
  name: openai/scripted
  price: {input: 1, output: 10}
  first_token_timeout: 3
  retries: 1
  timeout: 10  # A model call must fit in the shortened life of a step.
