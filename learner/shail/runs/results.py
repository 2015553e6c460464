"""What `summary.json` holds, and what a reader must be told about it."""

import shlex
from collections.abc import Iterator, Mapping
from math import hypot

from msgspec import Struct

from shail.common.formatting import counted

STOPS = {
    "converged": "Training converged.",
    "finished": "The method ran to its end.",
    "no_gain": "The search stopped without finding a better policy than it started from.",
    "max_turns": "The search used all its turns, and had not converged.",
    "max_steps": "The search reached --max-steps, and had not converged.",
    "max_seconds": "The search reached --max-seconds, and had not converged.",
    "interrupt": "Training was cut short by an interrupt.",
    "simulator_error": "Training was cut short by a failure of the simulator.",
    "error": "Training was cut short by an error.",
}
"""Each value of `stopped_by`, in words."""

TREE_FLOOR = (
    "A tree keeps the floor of the policy that it came from or, if that is lower, the fit of a "
    "tree grown on the demonstrations alone, less the slack."
)


class Match(Struct, omit_defaults=True):
    """How closely one part of the action follows the teacher's. A choice has only an accuracy."""

    accuracy: float | None = None
    mean_error: float | None = None
    """The mean absolute error of a number, in its own units."""
    explained_variance: float | None = None
    """1 − mean squared error / the teacher's variance, so that a constant offset counts too."""


class Worst(Struct):
    episode: int
    """Its number among the measured episodes, from 1."""
    value: float


class Risk(Struct):
    """Of a signal that the shaping reward penalises."""

    share: float
    """Of the episodes, those in which it occurred."""
    upper_bound: float
    """On that share in all episodes to come, with 95% confidence."""
    worst: Worst | None
    """The episode with its highest total, if it ever occurred."""


class Difference(Struct):
    """From another player on the same episodes."""

    value: float | None
    ci: float | None


class Result(Struct):
    """How a policy or an expert did. What cannot be known is None."""

    train_accuracy: float | None = None
    """How often every choice of an action is the teacher's."""
    test_accuracy: float | None = None
    shaping_value: float | None = None
    score: float | None = None
    score_ci: float | None = None
    """Half the width of a 95% confidence interval."""
    shaping_ci: float | None = None
    episode_length: float | None = None
    signals: dict[str, float] = {}
    """Each signal's mean total in an episode."""
    recall: dict[str, float] = {}
    """For each action shown in the test pairs, or else in training, how often it is matched."""
    episodes: int = 0
    simulator_steps: int = 0
    endless: bool = False
    """Whether an episode never ended, which leaves the episodes without figures."""
    test_pairs: int = 0
    test_pairs_left_out: int = 0
    """Those that are training pairs too. `test_pairs` counts the others."""
    train_mean_error: float | None = None
    """This and the next three are means over the parts that are numbers."""
    test_mean_error: float | None = None
    train_explained_variance: float | None = None
    test_explained_variance: float | None = None
    parts: dict[str, Match] = {}
    """For each part of an action that has several, on the same pairs as `recall`."""
    risks: dict[str, Risk] = {}
    worst: dict[str, Worst] = {}
    """The episodes with the lowest `shaping` and the lowest `score`."""
    differences: dict[str, Difference] = {}
    """In `shaping` and `score`: from the first of the runs that were compared."""

    @property
    def worst_episodes(self) -> list[int]:
        """The numbers of the worst by each measure, with the score's first."""
        found = *map(self.worst.get, ("score", "shaping")), *(r.worst for r in self.risks.values())
        return list(dict.fromkeys(worst.episode for worst in found if worst))

    @property
    def is_tested(self) -> bool:
        return (self.test_accuracy, self.test_mean_error) != (None, None)


RUN = "RUN"
"""Stands for the run's folder in a command."""


class Verdict(Struct):
    cause: str
    """`good`, `unknown`, or why the policy falls short: `docs/verdict.md` has them all."""
    evidence: str
    advice: str
    """It ends with the command, if there is one."""
    command: list[str] = []
    simulator_steps: int = 0
    """What the verdict itself took."""

    @property
    def lead_in(self) -> str:
        """The advice without its command."""
        return self.advice.removesuffix(shlex.join(self.command)).rstrip()

    def command_line(self, folder: str = RUN) -> str:
        """Quoted for a shell."""
        return shlex.join(folder if word == RUN else word for word in self.command)


class Summary(Struct, kw_only=True):
    env: str
    method: str
    pairs: int
    seed: int
    shaping: str
    shaping_is_score: bool
    """Whether the shaping reward reads anything that the score is made of."""
    acts: str
    """greedy or sample."""
    reference: str
    log_likelihood: float
    best_log_likelihood: float
    floor: float
    feasible: bool
    simulator_steps: int
    seconds: float
    stopped_by: str
    """One of `STOPS`."""
    curve: list[tuple[int, float]]
    """The solver's own estimate of the shaping value, against simulator steps."""
    results: dict[str, Result]
    """For `policy`, `il` and `expert`, and for the `source` of a tree."""
    policy: str = "linear"
    """The kind of policy that was returned."""
    asked: int = 0
    """The labels that training asked the expert for."""
    charged_early_endings: bool = False
    """Whether training charged an episode that failed for the steps that it forfeited."""
    verdict: Verdict | None = None

    @property
    def is_cut_short(self) -> bool:
        return self.stopped_by in ("interrupt", "simulator_error", "error")

    @property
    def ending(self) -> str:
        """Why training stopped, in words."""
        words = STOPS.get(self.stopped_by, f"Training stopped by: {self.stopped_by}.")
        return words + " This is the best policy that it had found." * self.is_cut_short

    def caveats(self) -> Iterator[str]:
        if self.shaping_is_score:
            yield (
                "The shaping reward uses the score, or what it is made of, so the score is no "
                "independent check of what it teaches."
            )
        if "source" in self.results and _clearly_below(
            self.results["policy"], self.results["source"]
        ):
            yield (
                "The tree earns clearly less shaping reward than the policy that it came from. "
                "Give it more --leaves, or use that policy: source.json in the run folder."
            )
        if self.charged_early_endings:
            yield (
                "Ending early would have paid under this shaping reward, so training charged an "
                "episode that failed for the steps that it forfeited. The shaping values shown "
                "are without that charge."
            )


def _clearly_below(one: Result, other: Result) -> bool:
    if one.shaping_value is None or other.shaping_value is None:
        return False
    chance = hypot(one.shaping_ci or 0, other.shaping_ci or 0)
    return other.shaping_value - one.shaping_value > max(chance, 0.01 * abs(other.shaping_value))


def caveats_of(results: Mapping[str, Result]) -> Iterator[str]:
    """What a table of these results, by the players' names, leaves out."""
    for name in (name for name, result in results.items() if result.endless):
        yield (
            f"An episode of {name} did not end, so its episodes have no figures. "
            "To measure them up to a length of your choice, give --horizon."
        )
    tested = max(results.values(), key=lambda result: result.test_pairs_left_out)
    if left_out := tested.test_pairs_left_out:
        yield (
            f"Left out of the test pairs, as also being training pairs: {left_out:,} of "
            f"{counted(left_out + tested.test_pairs, 'pair')}."
        )
