"""The simulator service and its built-in domains."""

from shail_simulator.simulation import Simulation

__all__ = ["Simulation"]
