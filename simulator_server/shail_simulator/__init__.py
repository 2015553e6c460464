"""The simulator service and its built-in domains."""

from shail_simulator.simulation import Real, Simulation

__all__ = ["Real", "Simulation"]
