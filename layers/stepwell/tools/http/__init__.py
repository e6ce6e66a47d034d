"""HTTP requests for tools: bounded in time and size, and kept off private addresses."""
