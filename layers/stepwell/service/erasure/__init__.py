"""Permanently deletes the data of a user, a session or a tenant."""
