"""Calling models.

`call.py` makes one call, with its retries and fallbacks. It finds the server with `locate.py`,
builds the prompt with `prompt/`, and sends it through one of `providers/`, which is where a new
provider goes. `messages.py` holds the public message types.
"""
