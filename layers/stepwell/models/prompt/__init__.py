"""Turning a transcript, its tools and its files into messages that fit a model's window."""
