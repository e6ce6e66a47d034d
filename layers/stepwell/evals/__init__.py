"""Evaluates agents on test cases and improves their prompts, using only the HTTP API."""
