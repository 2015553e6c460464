"""Policies as they are deployed. Nothing here needs more than NumPy to act."""
