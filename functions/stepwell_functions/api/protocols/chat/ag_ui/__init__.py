"""AG-UI, for front ends such as CopilotKit."""
