"""The settings in stepwell.yaml and in agents' files, a module for each group of keys."""
