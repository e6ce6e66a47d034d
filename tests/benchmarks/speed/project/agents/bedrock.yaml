instructions: Use the tools.
model:
  name: bedrock/global.amazon.nova-2-lite-v1:0
  base_url: ${SCRIPTED_MODEL_URL}
tools: [add]
limits: {steps: 2000, usd: 100}
