"""The link to a simulator, and the counting of its steps."""
