"""Everything that decides a run, other than its demonstrations."""

from numbers import Real

from msgspec import Struct

from shail.demonstrations import Demonstrations
from shail.timing import retimed
from shail_protocol.environment import Environment
from shail_protocol.errors import ShailError, UnknownNameError

REFERENCES = ("auto", "max-likelihood", "cross-validated")
FEATURE_MAPS = ("linear", "poly2", "rbf")
WAYS_TO_ACT = ("auto", "greedy", "sample")
LEAST_SLACK, MOST_SLACK = 1e-4, 100
MOST_EPISODES = 10**9


class Settings(Struct, frozen=True, kw_only=True):
    environment: Environment
    options: dict[str, str] = {}
    method: str = "shail"
    shaping: str | None = None
    """An expression, or None where it was a Python function."""
    score: str | None = None
    score_per_step: bool = False
    expert: str | None = None
    slack: float = 0.01
    reference: str = "auto"
    features: str = "linear"
    act: str = "auto"
    action_delay: int = 0
    action_repeat: int = 1
    max_steps: int | None = None
    max_seconds: float | None = None
    eval_episodes: int = 1000
    seed: int = 0

    def __post_init__(self) -> None:
        if self.reference not in REFERENCES:
            raise UnknownNameError.among("reference", self.reference, REFERENCES)
        if self.features not in FEATURE_MAPS:
            raise UnknownNameError.among("feature map", self.features, FEATURE_MAPS)
        if self.act not in WAYS_TO_ACT:
            raise UnknownNameError.among("way to act", self.act, WAYS_TO_ACT)
        require_range("action_delay", self.action_delay, 0, 10**6)
        require_range("action_repeat", self.action_repeat, 1, 10**6)
        require_range("slack", self.slack, LEAST_SLACK, MOST_SLACK)
        require_range("max_steps", self.max_steps, 0, 10**15)
        require_range("max_seconds", self.max_seconds, 0, 10**9)
        require_range("eval_episodes", self.eval_episodes, 0, MOST_EPISODES)

    def retime(self, demos: Demonstrations) -> Demonstrations:
        return retimed(demos, self.action_delay, self.action_repeat, self.environment.first_action)


def require_range(name: str, value: float | None, low: float, high: float) -> None:
    if value is not None and not (isinstance(value, Real) and low <= float(value) <= high):
        raise ShailError(f"{name} is {value!r}. Give a number from {low:g} to {high:g}.")


def default_episodes(environment: Environment) -> int:
    """How many episodes judge a policy. What a simulator offers hints at what they cost."""
    if environment.test_episodes:
        return min(environment.test_episodes, 10_000)
    return 1000 if environment.rollout else 100 if environment.max_batch > 1 else 20


def choose_score(
    environment: Environment, expert: str | None, score: str | None
) -> tuple[str | None, bool]:
    """The score given, or the expert's, or the simulator's; and whether it is a mean over steps."""
    teacher = environment.expert(expert) if expert else None
    if teacher and teacher.score and score in (None, teacher.score):
        return teacher.score, teacher.score_per_step
    return score or environment.score or None, False
