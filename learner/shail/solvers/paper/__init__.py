"""The methods as Judah et al. (2014) published them. See `docs/paper.md`."""

from shail.solvers.paper.methods import PUBLISHED
from shail.solvers.paper.optimizer import Tuning

__all__ = ["PUBLISHED", "Tuning"]
