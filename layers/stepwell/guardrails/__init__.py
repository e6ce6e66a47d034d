"""Checks on what enters and leaves a run. Each guardrail allows, rewrites or blocks a value."""
