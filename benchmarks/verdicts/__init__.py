"""Trainings that fail for known causes, and whether following each verdict mends them."""
