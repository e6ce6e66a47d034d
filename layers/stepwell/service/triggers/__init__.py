"""Starts runs from queue messages, events, S3 objects, webhooks and schedules."""
