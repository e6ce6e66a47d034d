"""What happens to a run before its first step: its input is checked, and its agent is chosen."""
