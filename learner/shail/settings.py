"""Everything that decides a run, other than its demonstrations."""

from collections.abc import Callable
from math import inf
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import force_setattr

from shail.common.arguments import number, whole_number
from shail.common.storage import read_json
from shail.data.demonstrations import Demonstrations
from shail.data.timing import retimed
from shail.fitting.likelihood import USUAL_SLACK
from shail.policies.policy import MOST_HISTORY
from shail_protocol.environment import Environment
from shail_protocol.errors import ShailError, UnknownNameError

REFERENCES = ("auto", "max-likelihood", "cross-validated")
FEATURE_MAPS = ("linear", "poly2", "rbf")
POLICY_KINDS = ("auto", "linear", "network", "tree")
WAYS_TO_ACT = ("auto", "greedy", "sample")
MOST_EPISODES, MOST_LEAVES, MOST_QUESTIONS = 10**9, 1024, 10_000


class Traits(NamedTuple):
    """What a method is like. The defaults are those of a user's own solver."""

    is_shaped: bool = True
    """It looks at the shaping reward."""
    keeps_floor: bool = True
    takes_networks: bool = False
    is_published: bool = False
    """It keeps to the paper: a single choice, no history, and the floor of maximum likelihood."""


TRAITS = {
    "shail": Traits(takes_networks=True),
    "il": Traits(is_shaped=False, keeps_floor=False, takes_networks=True),
    "shail-paper": Traits(is_published=True),
    "il-paper": Traits(is_shaped=False, keeps_floor=False, is_published=True),
    "rl": Traits(keeps_floor=False, is_published=True),
}


class Recipe(Struct, frozen=True, kw_only=True):
    """How to train. A run's settings and an experiment's file both hold one."""

    slack: float = USUAL_SLACK
    reference: str = "auto"
    features: str = "linear"
    act: str = "auto"
    action_delay: int = 0
    action_repeat: int = 1
    max_steps: int | None = None
    policy: str = "auto"
    history: int = 1
    updates_per_step: float | None = None
    never: tuple[str, ...] = ()
    """The hard rules."""
    drop_forbidden: bool = False
    """Whether pairs that break a rule are left out. Otherwise they are refused."""
    leaves: int = 16

    def __post_init__(self) -> None:
        if self.reference not in REFERENCES:
            raise UnknownNameError.among("reference", self.reference, REFERENCES)
        if self.features not in FEATURE_MAPS:
            raise UnknownNameError.among("feature map", self.features, FEATURE_MAPS)
        if self.act not in WAYS_TO_ACT:
            raise UnknownNameError.among("way to act", self.act, WAYS_TO_ACT)
        if self.policy not in POLICY_KINDS:
            raise UnknownNameError.among("kind of policy", self.policy, POLICY_KINDS)
        if self.policy == "network" and self.features != "linear":
            raise ShailError(
                f"--features {self.features} is for linear policies, and a network makes its own. "
                "Leave out --features or --policy."
            )
        self._check("history", whole_number, 1, MOST_HISTORY)
        if self.updates_per_step is not None:
            self._check("updates_per_step", number, 0, 1000)
        self._check("leaves", whole_number, 2, MOST_LEAVES)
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
    columns: tuple[dict[str, str], ...] = ()
    """How tables' columns were matched, where not by name: see `Demonstrations.columns`."""
    demonstrated_pairs: int = 0
    """Before retiming. It shows whether demonstrations.csv is whole."""
    any_units: bool = False
    ask: int = 0
    """The most labels to ask the expert for."""
    max_seconds: float | None = None
    eval_episodes: int = 1000
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("ask", whole_number, 0, MOST_QUESTIONS)
        self._check("eval_episodes", whole_number, 0, MOST_EPISODES)
        if self.max_seconds is not None:
            self._check("max_seconds", number, 0, 10**9)

    @property
    def traits(self) -> Traits:
        return TRAITS.get(self.method, Traits())

    @property
    def is_shaped(self) -> bool:
        return self.traits.is_shaped

    @property
    def policy_kind(self) -> str:
        """`auto` stays only where there is a choice to make. A tree is made after the search."""
        has_choice = self.traits.takes_networks and self.features == "linear"
        return self.policy.replace("tree", "auto") if has_choice else "linear"

    @property
    def floor_reference(self) -> str:
        as_published = self.reference == "auto" and self.traits.is_published
        return "max-likelihood" if as_published else self.reference

    def require_method_fits(self) -> None:
        is_published = self.traits.is_published
        for refused, what in (
            (self.policy == "network" and not self.traits.takes_networks, "a linear policy"),
            (is_published and self.history > 1, "a policy with no history"),
            (is_published and not self.environment.actions, "actions that are a single choice"),
        ):
            if refused:
                raise ShailError(f"{self.method} is only for {what}. Use --method shail or il.")
        for flag, is_set in (
            ("--policy tree", self.policy == "tree"),
            ("--history", self.history > 1),
            ("--action-delay", self.action_delay > 0),
            ("--action-repeat", self.action_repeat > 1),
        ):
            if is_set and self.environment.candidates:
                raise ShailError(f"{flag} does not work with lists of candidates. Leave it out.")

    def retime(self, demos: Demonstrations) -> Demonstrations:
        return retimed(demos, self.action_delay, self.action_repeat, self.environment.action_space)


def load_settings(folder: Path) -> Settings:
    """Those of a run folder, without the rest of it."""
    return read_json(folder / "settings.json", Settings)


def default_episodes(environment: Environment) -> int:
    """How many episodes judge a policy. It follows from what the simulator declares alone."""
    if environment.test_episodes:
        return min(environment.test_episodes, 10_000)
    if environment.cheap_steps:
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
