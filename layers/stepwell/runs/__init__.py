"""A run's record: its row, status and events. This package owns the `runs` and `events` tables.

`start` creates a run, `lifecycle` changes its status, `row` types its columns, `events` reads its
stream and `views` shows it to callers. The routines that they call are in `sql/`.
"""
