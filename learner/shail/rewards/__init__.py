"""Shaping rewards and scores."""
