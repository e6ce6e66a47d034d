"""Telling the outside world about runs, at least once: webhooks, Slack, email and SNS."""
