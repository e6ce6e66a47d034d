"""What the `step` and `tool` functions execute: replaying a strategy, and making its calls.

Start at `step`. It loads a run (`state`), feeds the strategy its journal (`replay`), and makes the
effects that the strategy asks for next (`loop`, `model_call`). `tool_call` claims and makes tool
calls. Features attach at the points that `hooks` defines.
"""
