"""Worlds that host other people's simulators."""
