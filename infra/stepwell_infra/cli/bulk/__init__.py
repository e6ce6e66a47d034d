"""Uploads many files, and waits for the work on them."""
