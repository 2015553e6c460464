"""Which search has the next turn: the one that has spent the fewest steps in vain."""

from dataclasses import dataclass
from typing import Protocol

from shail.fitting.baseline import Candidate
from shail.solvers.default.actor_critic_search import ActorCriticSearch
from shail.solvers.default.contest import Contest
from shail.solvers.default.cross_entropy import CrossEntropy
from shail.solvers.default.model_search import ModelSearch
from shail.solvers.default.natural_gradient import NaturalGradient


class Search(Protocol):
    @property
    def cost(self) -> float:
        """About how many steps its next proposal needs. Infinity, if it has none to make."""
        ...

    def propose(self) -> Candidate | None:
        """Play, learn from the replay, and give a feasible policy if it has found one."""
        ...


@dataclass
class Record:
    search: Search
    is_direct: bool = False
    """Whether it learns mostly from its own play, where the others learn from all the replay."""
    wasted: int = 0
    """The steps of its turns since it last gained."""


class Turns:
    def __init__(self, contest: Contest) -> None:
        self._contest, self._survey, self._tuning = contest, contest.survey, contest.survey.tuning
        self._records = _suitable(contest)
        self.gained_at = 0
        """The steps by the last gain."""

    def next(self) -> Record | None:
        """Of those whose turn fits the limit, if any does."""
        left = self._survey.problem.budget.left
        return min(
            self._records,
            key=lambda each: (each.search.cost > left, self._wait(each)),
            default=None,
        )

    def note(self, record: Record, steps: int, has_gained: bool) -> None:
        record.wasted = 0 if has_gained or self._survey.is_improving else record.wasted + steps
        if has_gained:
            self.gained_at = self._survey.problem.budget.steps

    @property
    def all_have_tried(self) -> bool:
        """Since they last gained."""
        return all(map(self._has_tried, self._records))

    def _has_tried(self, record: Record) -> bool:
        """A trusted model has tried on behalf of the direct searches."""
        enough = self._tuning.least_patience / 2
        if record.is_direct:
            return record.wasted > enough or self._survey.can_imagine_episodes
        return record.wasted + record.search.cost > enough

    def _wait(self, record: Record) -> float:
        """One kind of search is favoured, and so is the champion's author. The rest wait longer.

        Direct searches need more steps, and the others more time. So the direct ones are favoured
        only where steps have no limit, and there is no model to get more out of them.
        """
        survey, tuning, steps = self._survey, self._tuning, record.wasted + record.search.cost
        has_model = survey.trust >= tuning.least_trust
        favours_direct = not (survey.has_limit or has_model)
        if record.is_direct == favours_direct or self._contest.champion.author is record.search:
            return steps
        factor = tuning.wait_with_model if has_model else tuning.wait
        return factor * (steps + favours_direct * tuning.least_patience) + self.gained_at


def _suitable(contest: Contest) -> list[Record]:
    problem, tuning = contest.survey.problem, contest.survey.tuning
    is_linear = "linear" in problem.baseline.kinds
    updates = problem.updates_per_step
    if updates is None:
        is_cheap = problem.simulator.environment.cheap_steps and is_linear
        updates = 0 if is_cheap else tuning.updates_per_step
    suitable: dict[str, Record] = {}
    if is_linear and problem.distribution.free_weights(problem.start) <= tuning.few_weights:
        suitable["cross-entropy"] = Record(CrossEntropy(contest), is_direct=True)
        suitable["model"] = Record(ModelSearch(contest))
    if is_linear:
        suitable["natural gradient"] = Record(NaturalGradient(contest), is_direct=True)
    if updates and not (is_linear and problem.acting.candidates):  # Few weights need no critic.
        suitable["actor-critic"] = Record(ActorCriticSearch(contest, updates))
    return [suitable[name] for name in tuning.searches if name in suitable]
