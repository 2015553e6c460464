"""The tasks by which a solver is judged."""
