"""What the API, the WebSocket, triggers and `upkeep` do with runs.

`runs.RunService` is the entry for every protocol, and `on_finish` lists what follows a run's end.
"""
