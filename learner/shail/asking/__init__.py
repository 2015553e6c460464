"""Asking a teacher about the states in which the answer is worth most."""
