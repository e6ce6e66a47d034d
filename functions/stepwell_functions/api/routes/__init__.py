"""The routes of Stepwell's own HTTP API, a module for each resource."""
