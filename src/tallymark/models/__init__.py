"""The `Model` protocol, the registry of plugins, and the built-in models."""
