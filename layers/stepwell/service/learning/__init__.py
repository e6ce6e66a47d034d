"""What is learned from finished runs: feedback, reports, and which strategy suits a task."""
