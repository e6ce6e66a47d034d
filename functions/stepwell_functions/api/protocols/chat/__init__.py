"""Protocols whose client sends the whole conversation each time: OpenAI's, and AG-UI."""
