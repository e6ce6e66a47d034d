"""What `step` and `tool` execute: replaying a strategy, and making the calls that it asks for."""
