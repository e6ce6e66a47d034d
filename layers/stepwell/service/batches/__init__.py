"""Batches: many items, each a row that is given one background run at a time."""
