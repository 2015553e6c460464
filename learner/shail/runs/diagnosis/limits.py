"""A search that ran out of steps or seconds, and a tree that ran out of leaves."""

from math import ceil

from shail.common.formatting import counted, number
from shail.runs.diagnosis.case import Case, Changes, Finding
from shail.runs.diagnosis.standing import Standing, gap
from shail.settings import MOST_LEAVES

MORE = 4
"""The next limit, as a multiple of the last."""
FEW_EPISODES = 30
"""A search has hardly begun with the steps of so many."""
GAINING = 0.05
"""In the later half of a search, as a share of the span of its returns."""


def cut_off_early(case: Case) -> Finding | None:
    """Whether the search was still gaining at its limit, or had hardly begun."""
    summary = case.run.summary
    steps = summary.simulator_steps
    if steps < FEW_EPISODES * case.length or not summary.curve:
        return _finding(case, f"with only {counted(len(case.trained), 'episode')} played")
    earlier = [value for at, value in summary.curve if at <= steps / 2] or [summary.curve[0][1]]
    before, last = max(earlier), summary.curve[-1][1]
    returns = [last, before, *map(case.whole_return, case.trained)]
    if last - before <= GAINING * (max(returns) - min(returns)):
        return None
    return _finding(case, f"while still gaining, from {number(before)} to {number(last)} of late")


def cut_off(case: Case) -> Finding | None:
    return _finding(case, "before it had converged")


def too_few_leaves(case: Case, standing: Standing) -> Finding | None:
    """Whether the policy that a tree came from does far better than the tree."""
    source, leaves = case.run.summary.results.get("source"), case.run.settings.leaves
    if not (source and standing.gap and leaves < MOST_LEAVES):
        return None
    lost = gap(standing.gap.measure, case.result, "the policy that it came from", source)
    if not (lost and lost.is_clear and lost.size > standing.gap.size / 2):
        return None
    changes: Changes = {"leaves": min(MORE * leaves, MOST_LEAVES)}
    return Finding("leaves", f"The tree is too small: it {lost.figures}.", "Let it grow:", changes)


def higher_limit(case: Case) -> Changes:
    """In place of the one that ended the search, if one did."""
    settings, stopped_by = case.run.settings, case.run.summary.stopped_by
    if stopped_by == "max_steps":
        steps = MORE * max(settings.max_steps or 0, FEW_EPISODES * case.length)
        return {"max_steps": 1000 * ceil(steps / 1000)}
    if stopped_by == "max_seconds":
        return {"max_seconds": ceil(MORE * max(settings.max_seconds or 0, 10))}
    return {}


def _finding(case: Case, when: str) -> Finding | None:
    stopped_by = case.run.summary.stopped_by
    if not stopped_by.startswith("max_"):
        return None
    evidence = f"The search ran out of {stopped_by.removeprefix('max_')} {when}."
    return Finding("steps", evidence, "Give it more:", higher_limit(case))
