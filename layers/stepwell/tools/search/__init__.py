"""Tool search: picks the few tools that fit a task, from among those that an agent may use."""
