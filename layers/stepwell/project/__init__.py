"""Reads and checks what users write: settings, agents, prompts, skills and Python code."""
