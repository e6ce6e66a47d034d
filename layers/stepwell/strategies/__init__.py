"""Strategies, which decide how an agent works on a task. Each has a module of its own.

`react.py` is the default. `teams/` holds strategies for several agents, `techniques/` holds
reasoning techniques, and `chores/` holds those of Stepwell's own background runs. `registry.py`,
`parsing.py` and `answers.py` are the public API for writing a strategy.
"""
