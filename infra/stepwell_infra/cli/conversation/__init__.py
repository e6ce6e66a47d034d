"""Shows a run in the terminal, and asks the user for the decisions that it waits for."""
