"""The simulator service and its built-in domains."""
