"""Other people's protocols, each translated to the same runs."""
