"""Checks and editor support for a project's files. None of it needs a running host."""
