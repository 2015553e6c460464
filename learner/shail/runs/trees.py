"""The stage of a training that follows the search, where a tree is wanted."""

from dataclasses import replace

from msgspec import structs

from shail.problem import Problem
from shail.runs.progress import Progress
from shail.runs.replays import SOURCE
from shail.runs.results import Result
from shail.runs.run import Run

SEARCH_BEFORE_TREE = 0.8
"""The share of the steps and the seconds that the search gets."""


def with_tree(run: Run, problem: Problem, progress: Progress, may_play: bool) -> Run:
    """The run with a tree as its policy, and its policy as that tree's source."""
    from shail.solvers.distillation import Distillation

    assert progress.best is not None
    progress.stage = "fitting a tree"
    distillation = Distillation(problem, progress.best, run.settings.leaves)
    if may_play:
        distillation.refine(run.settings.is_shaped)
    log_likelihood = distillation.log_likelihood(distillation.tree)
    summary = structs.replace(
        run.summary,
        policy="tree",
        log_likelihood=log_likelihood,
        best_log_likelihood=max(run.summary.best_log_likelihood, log_likelihood),
        floor=distillation.floor,
        feasible=log_likelihood >= distillation.floor,
        simulator_steps=problem.budget.steps,
        results=run.summary.results | {SOURCE: Result()},
    )
    policy = distillation.policy(distillation.tree)
    return replace(run, policy=policy, source=run.policy, summary=summary)
