"""The crash test: records one real run, then replays it with a fault at every boundary."""
