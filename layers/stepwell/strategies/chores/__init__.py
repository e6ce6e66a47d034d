"""The strategies of chores, which are background runs that Stepwell starts for itself.

Their names start with `_`, so no agent or request can choose one.
"""
