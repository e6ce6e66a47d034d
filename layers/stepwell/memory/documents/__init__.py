"""Readers that turn PDF, Word, HTML, Markdown, CSV and JSON files into text."""
