"""Replay and keyboard recording, drawn with Pygame."""
