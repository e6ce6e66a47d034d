"""The work that `step` does for other functions, because it alone can call models.

Each request names its type in the field `request`, and each type has a module here.
"""
