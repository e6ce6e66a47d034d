"""The prompt registry: versioned templates, Stepwell's own among them."""
