"""Authentication and authorization: API keys, browser tokens, JWTs and roles."""
