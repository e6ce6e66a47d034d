"""The checks of `stepwell doctor`.

A check returns a sentence about what it saw, or raises Skipped, or raises an error with a fix.
"""
