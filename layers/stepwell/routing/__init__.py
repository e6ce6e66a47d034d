"""What happens to a run before its first step: its input is checked, and its agent is chosen.

The `route` function enters at `router.route`. What that leaves undecided, the `step` function does
through `semantic.finish_routing`.
"""
