instructions: Use the tools.
model:
  name: anthropic/claude-haiku-4-5
  base_url: ${SCRIPTED_MODEL_URL}
tools: [add]
limits: {steps: 2000, usd: 100}
