"""What attaches to the engine's hooks, a module for each feature. `order` lists them."""
