"""How far a training has come."""

from dataclasses import dataclass, field

from shail.fitting.baseline import Candidate
from shail.simulation.budget import Budget


@dataclass
class Progress:
    """How far training has come. `train` keeps it up to date, and another thread may show it."""

    stage: str = "starting"
    budget: Budget = field(default_factory=Budget)
    best: Candidate | None = None
    curve: list[tuple[int, float]] = field(default_factory=list)
    stopped_by: str = "converged"
