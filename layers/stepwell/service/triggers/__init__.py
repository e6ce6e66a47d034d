"""Runs that start unasked: from queue messages, events and schedules."""
