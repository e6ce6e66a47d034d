"""Readers that turn PDF, Word, PowerPoint, HTML, Markdown, CSV and JSON files into text."""
