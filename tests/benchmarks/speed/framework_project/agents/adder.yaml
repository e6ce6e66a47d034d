code: adder:agent
model: openai/gpt-4o-mini
limits: {steps: 2000, usd: 100}
