"""Features that cannot explain the teacher."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shail.common.formatting import share
from shail.fitting.held_out import CLEAR, lead
from shail.fitting.likelihood import Pairs
from shail.policies.demonstrated import demonstrated_inputs
from shail.policies.history import History
from shail.runs.diagnosis import fits
from shail.runs.diagnosis.case import Case, Changes, Finding

EXPLAINED, NEAR_CHANCE = 0.8, 0.3
"""Shares of the way from chance to perfect agreement."""
REMOVED = 0.5
"""The share of the held-out error that other inputs must remove."""


@dataclass
class Features:
    case: Case

    def __post_init__(self) -> None:
        baseline = self.case.problem.baseline
        self._pairs = baseline.examples[: fits.affordable(baseline.examples)]
        cloning = baseline.network if baseline.kinds[0] == "network" else baseline.linear.fits
        self._agreement = cloning.agreement

    def lacking(self) -> Finding | None:
        """Whether other inputs explain the teacher far better."""
        if self._skill >= EXPLAINED:
            return None
        pairs, agreement = self._pairs, self._agreement[: len(self._pairs)]
        # Repeating the last action explains much, but none of the moments at which it changes.
        moves = np.abs(np.diff(pairs.targets, axis=0, prepend=0)).sum(axis=1)[: len(agreement)]
        for words, changes, other in self._alternatives():
            better, turns = fits.held_out_agreement(other)[: len(agreement)], moves >= moves.mean()
            if (
                1 - better.mean() <= (1 - REMOVED) * (1 - agreement.mean())
                and lead(better, agreement) > CLEAR
                and better[turns].mean() > agreement[turns].mean()
            ):
                evidence = f"{self._words}, and {share(better.mean())} with {words}."
                return Finding("features", evidence, "Give the policy that:", changes)
        return None

    def blind(self) -> Finding | None:
        if self._skill >= NEAR_CHANCE or len(self._pairs) < 3 * fits.FEWEST_PAIRS:
            return None
        return Finding(
            "features",
            f"{self._words}, where chance gives {share(max(self._chance, 0))}.",
            "Add a feature for what the teacher goes by, or check that the log's columns line up.",
        )

    @property
    def _words(self) -> str:
        agreement = share(max(self._agreement.mean(), 0))
        return f"The features do not explain the teacher: held-out agreement is {agreement}"

    @cached_property
    def _chance(self) -> float:
        return fits.chance_agreement(self._pairs)

    @cached_property
    def _skill(self) -> float:
        if len(self._pairs) < 2 * fits.FEWEST_PAIRS or self._chance > 0.98:
            return 1.0
        return float((self._agreement.mean() - self._chance) / (1 - self._chance))

    def _alternatives(self) -> Iterator[tuple[str, Changes, Pairs]]:
        """The simplest first."""
        settings, problem, pairs = self.case.run.settings, self.case.problem, self._pairs
        if settings.environment.candidates:
            return
        if problem.basis.is_plain and problem.baseline.kinds[0] == "linear":
            yield "a kernel of them", {"features": "rbf"}, fits.in_basis(pairs, "rbf")
        if settings.traits.is_published:
            return
        demos, acting = problem.demonstrations[: len(pairs)], problem.acting
        for length in (settings.history + more for more in (1, 3) if settings.history < 10):
            inputs = demonstrated_inputs(
                demos, acting.encoding, History(acting.action_space, length)
            )
            longer = fits.in_basis(replace(pairs, inputs=inputs))
            yield f"the last {length} states", {"history": length}, longer
