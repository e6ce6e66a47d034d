"""Connects a command to a host on this machine, or to a deployment."""
