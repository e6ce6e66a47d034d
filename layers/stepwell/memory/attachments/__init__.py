"""Files that come with a run's input, or that its tools produce."""
