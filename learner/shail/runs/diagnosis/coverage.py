"""States that the policy reaches, and that no demonstration is like."""

import numpy as np

from shail.common.formatting import share
from shail.runs.diagnosis import fits
from shail.runs.diagnosis.case import Case, Finding
from shail.runs.results import RUN
from shail.simulation.replay import Transitions

LEAST_SHARE = 0.2
"""Of the steps of the worst episodes, those that must be in such states."""
QUESTIONS, LABELS = 20, 100
"""To ask of a person, and of an expert."""

_WORST, _MOST_STATES = 3, 300


def unfamiliar_states(case: Case) -> Finding | None:
    """Whether the worst episodes leave the demonstrated states before most of their loss."""
    problem, examples = case.problem, case.problem.baseline.examples
    if not case.kept:
        return None
    steps = Transitions.of(case.kept[:_WORST])
    rows = np.arange(0, len(steps.rewards), -(-len(steps.rewards) // _MOST_STATES))
    known = fits.states_of(examples[:: -(-len(examples) // fits.affordable(examples))])
    is_new = fits.unlike(fits.states_of(problem.pairs_of(steps)[rows]), known)
    owners = np.repeat(np.arange(len(steps.lengths)), steps.lengths)[rows]
    has_left = np.concatenate([is_new[owners == k].cumsum() > 0 for k in np.unique(owners)])
    losses = (steps.rewards.max() - steps.rewards)[rows]
    if is_new.mean() < LEAST_SHARE or losses[has_left].sum() < losses.sum() / 2:
        return None
    evidence = (
        "Its worst episodes leave the demonstrated states before they go wrong, and "
        f"{share(is_new.mean())} of their steps are unlike any that was shown."
    )
    if case.has_expert:
        return Finding("unfamiliar_states", evidence, "Ask the expert there:", {"ask": LABELS})
    command = "ask", RUN, "-n", str(QUESTIONS), "-o", "questions.csv"
    return Finding("unfamiliar_states", evidence, "Ask the teacher there:", command=command)
