"""Learning curves over methods, demonstration counts and repeats. See `docs/experiments.md`."""
