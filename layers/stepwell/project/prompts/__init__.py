"""The prompt registry: versioned templates, including Stepwell's built-in prompts."""
