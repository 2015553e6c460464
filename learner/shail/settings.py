"""Everything that decides a run, other than its demonstrations."""

from collections.abc import Callable
from math import inf
from pathlib import Path

from msgspec import Struct
from msgspec.structs import force_setattr

from shail.common.arguments import number, whole_number
from shail.common.storage import read_json
from shail.data.demonstrations import Demonstrations
from shail.data.timing import retimed
from shail_protocol.environment import Environment
from shail_protocol.errors import UnknownNameError

REFERENCES = ("auto", "max-likelihood", "cross-validated")
FEATURE_MAPS = ("linear", "poly2", "rbf")
POLICY_KINDS = ("auto", "linear", "network")
MOST_HISTORY = 100
WAYS_TO_ACT = ("auto", "greedy", "sample")
MOST_EPISODES = 10**9


class Recipe(Struct, frozen=True, kw_only=True):
    """How to train. A run's settings and an experiment's file both hold one."""

    slack: float = 0.01
    reference: str = "auto"
    features: str = "linear"
    act: str = "auto"
    action_delay: int = 0
    action_repeat: int = 1
    max_steps: int | None = None
    policy: str = "auto"
    history: int = 1
    updates_per_step: float | None = None

    def __post_init__(self) -> None:
        if self.reference not in REFERENCES:
            raise UnknownNameError.among("reference", self.reference, REFERENCES)
        if self.features not in FEATURE_MAPS:
            raise UnknownNameError.among("feature map", self.features, FEATURE_MAPS)
        if self.act not in WAYS_TO_ACT:
            raise UnknownNameError.among("way to act", self.act, WAYS_TO_ACT)
        if self.policy not in POLICY_KINDS:
            raise UnknownNameError.among("kind of policy", self.policy, POLICY_KINDS)
        self._check("history", whole_number, 1, MOST_HISTORY)
        if self.updates_per_step is not None:
            self._check("updates_per_step", number, 0, 1000)
        self._check("slack", number, 1e-4, 100)
        self._check("action_delay", whole_number, 0, 10**6)
        self._check("action_repeat", whole_number, 1, 10**6)
        if self.max_steps is not None:
            self._check("max_steps", whole_number, 0, 10**15)

    @property
    def step_limit(self) -> float:
        return inf if self.max_steps is None else self.max_steps

    def _check(self, name: str, kind: Callable[..., float], low: float, high: float) -> None:
        """Refuse a field that is out of range, and make it a plain Python number."""
        force_setattr(self, name, kind(name, getattr(self, name), low, high))


DEFAULT = Recipe()


class Settings(Recipe, frozen=True, kw_only=True):
    environment: Environment
    options: dict[str, str] = {}
    method: str = "shail"
    shaping: str | None = None
    """An expression, or None where it was a Python function."""
    score: str | None = None
    score_per_step: bool = False
    expert: str | None = None
    had_test_demos: bool = False
    max_seconds: float | None = None
    eval_episodes: int = 1000
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("eval_episodes", whole_number, 0, MOST_EPISODES)
        if self.max_seconds is not None:
            self._check("max_seconds", number, 0, 10**9)

    @property
    def is_shaped(self) -> bool:
        """Whether the method looks at the shaping reward."""
        return self.method not in ("il", "il-paper")

    def retime(self, demos: Demonstrations) -> Demonstrations:
        return retimed(demos, self.action_delay, self.action_repeat, self.environment.action_space)


def load_settings(folder: Path) -> Settings:
    """Those of a run folder, without the rest of it."""
    return read_json(folder / "settings.json", Settings)


def default_episodes(environment: Environment) -> int:
    """How many episodes judge a policy. A simulator with large batches is taken to be quick."""
    if environment.test_episodes:
        return min(environment.test_episodes, 10_000)
    if environment.rollout and environment.max_batch >= 1000:
        return 1000
    return 100 if environment.max_batch > 1 else 20


def choose_score(
    environment: Environment, expert: str | None, score: str | None
) -> tuple[str | None, bool]:
    """The score given, or the expert's, or the simulator's; and whether it is a mean over steps."""
    teacher = environment.expert(expert) if expert else None
    if teacher and teacher.score and score in (None, teacher.score):
        return teacher.score, teacher.score_per_step
    return score or environment.score or None, False
