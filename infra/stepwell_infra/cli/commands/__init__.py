"""One module per command. Each imports its heavy dependencies only when the command runs."""
