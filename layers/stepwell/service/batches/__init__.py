"""Batches run one agent over many items. Each item is a row, with at most one run at a time."""
