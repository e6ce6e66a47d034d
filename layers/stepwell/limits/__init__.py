"""Limits on dollars and on requests.

`reservations.py` reserves and settles the dollars of every paid call. It checks a call against the
run's own limits (`caps.py`, `budget.py`, `usage.py`) and against the quotas that runs share
(`quotas.py`, `sql/dollars.sql`). `rates.py` counts requests a minute, and `views.py` reports what
is left. Postgres holds the shared totals, so the limits hold across workers.
"""
