"""The stage of a training that follows the search, where a tree is wanted."""

from dataclasses import replace
from typing import TYPE_CHECKING

from msgspec import structs

from shail.fitting.baseline import Candidate
from shail.problem import Problem
from shail.runs.progress import Progress
from shail.runs.replays import SOURCE
from shail.runs.results import Result
from shail.runs.run import Run
from shail.settings import Settings

if TYPE_CHECKING:
    from shail.solvers.distillation import Distillation


def search_share(settings: Settings) -> float:
    """Of the steps and the seconds. The rest is for fitting a tree."""
    return 0.8 if settings.policy == "tree" else 1


def distilled(
    problem: Problem, trained: Candidate, settings: Settings, may_play: bool
) -> Distillation:
    from shail.solvers.distillation import Distillation  # Other trainings need not load its trees.

    distillation = Distillation(problem, trained, settings.leaves)
    if may_play:
        distillation.refine(settings.is_shaped)
    return distillation


def with_tree(run: Run, problem: Problem, progress: Progress, may_play: bool) -> Run:
    """The run with a tree as its policy, and its policy as that tree's source."""
    assert progress.best is not None
    progress.stage = "fitting a tree"
    distillation = distilled(problem, progress.best, run.settings, may_play)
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
