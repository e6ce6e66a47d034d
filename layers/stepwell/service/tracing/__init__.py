"""A run's trace is built from what the run stored anyway, so no worker carries a tracer."""
