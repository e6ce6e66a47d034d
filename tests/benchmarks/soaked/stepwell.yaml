model:
  name: openai/scripted
  price: {input: 1, output: 10}
  first_token_timeout: 3
  retries: 1
