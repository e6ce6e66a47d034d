"""Delivers news of runs to webhooks, Slack, email, SNS and S3, at least once.

A destination is where news goes, and a delivery is one event for one destination. `attempts.py`
makes and retries deliveries, using the sender for the destination's kind.
"""
