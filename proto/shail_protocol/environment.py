"""What `Describe` says of an environment, as plain records that need no gRPC.

The fields are those of the messages in `simulator.proto`, which explains them.
"""

import re
from collections import Counter
from functools import cached_property
from typing import Literal

from msgspec import Struct
from msgspec.structs import force_setattr, replace

from shail_protocol.actions import (
    CANDIDATE_PLACES,
    ActionLayout,
    ActionPart,
    ActionSpace,
    omit_infinite_bounds,
)
from shail_protocol.errors import ShailError, UnknownNameError

RESERVED_NAMES = ("action", "advice", "episode", "features", "legal", "step")
"""Columns and words of shaping expressions, which no feature or signal may hide."""


class Feature(Struct, frozen=True, omit_defaults=True):
    name: str
    kind: Literal["REAL", "BINARY", "CATEGORICAL"] = "REAL"
    low: float | None = None
    high: float | None = None
    categories: tuple[str, ...] = ()
    alias: str = ""
    path: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if (self.kind == "CATEGORICAL") != bool(self.categories):
            raise ShailError(
                f"Give {self.name} both the kind CATEGORICAL and categories, or neither."
            )
        if len(set(self.codes.values())) < len(self.categories):
            raise ShailError(f"{self.name} lists a category twice. List each once.")
        omit_infinite_bounds(self)

    @property
    def codes(self) -> dict[str, int]:
        """The number that stands for each category in arrays of features."""
        if all(re.fullmatch(r"-?[0-9]{1,15}", name) for name in self.categories):
            return {name: int(name) for name in self.categories}
        return {name: index for index, name in enumerate(self.categories)}


class Signal(Struct, frozen=True):
    name: str
    about: str = ""
    score_only: bool = False


class Option(Struct, frozen=True):
    name: str
    about: str = ""
    default_value: str = ""


class Expert(Struct, frozen=True):
    name: str
    about: str = ""
    score: str = ""
    score_per_step: bool = False


class Shaping(Struct, frozen=True):
    name: str
    expression: str


class Environment(Struct, frozen=True, dict=True):
    name: str
    about: str = ""
    features: tuple[Feature, ...] = ()
    signals: tuple[Signal, ...] = ()
    extras: tuple[str, ...] = ()
    actions: tuple[str, ...] = ()
    first_action: int = 0
    horizon: int = 0
    max_batch: int = 0
    rollout: bool = False
    options: tuple[Option, ...] = ()
    experts: tuple[Expert, ...] = ()
    shapings: tuple[Shaping, ...] = ()
    train_episodes: int = 0
    test_episodes: int = 0
    score: str = ""
    legal: bool = False
    keys: tuple[str, ...] = ()
    idle_action: str = ""
    action_parts: tuple[ActionPart, ...] = ()
    action_layout: ActionLayout | None = None
    rollout_policies: tuple[str, ...] = ()
    cheap_steps: bool = False
    open_ended: bool = False
    left_out: tuple[str, ...] = ()
    candidates: tuple[Feature, ...] = ()

    def __post_init__(self) -> None:
        for field, least, found in (
            ("features", 0 if self.candidates else 1, len(self.features)),
            ("actions", 0 if self.action_parts or self.candidates else 2, len(self.actions)),
            ("horizon", 1, self.horizon),
            ("max_batch", 1, self.max_batch),
        ):
            if found < least:
                raise ShailError(f"{self.name} gives {found} for {field}. Give at least {least}.")
        self._check_actions()
        self._check_names()
        for score in self.score, *(expert.score for expert in self.experts):
            if score and score not in self.signal_names:
                raise UnknownNameError.among("score signal", score, self.signal_names)

    def _check_actions(self) -> None:
        if self.candidates and (
            self.actions or self.action_parts or self.rollout or not self.legal
        ):
            raise ShailError(
                f"{self.name} gives candidates. With those, set legal, and leave out actions, "
                "action_parts and rollout."
            )
        if self.action_parts and (self.actions or self.action_space.is_single_choice):
            raise ShailError(
                f"{self.name} gives a single choice beside or among its action_parts. "
                "Give one choice as actions, and anything else as action_parts."
            )
        if self.action_layout and not self.action_parts:
            raise ShailError(f"{self.name} gives an action_layout. Give its action_parts too.")
        if self.legal and not self.action_space.logits:
            raise ShailError(f"{self.name} sets legal, but only choices can be illegal. Unset it.")
        if self.idle_action and self.idle_action not in self.actions:
            raise UnknownNameError.among("idle action", self.idle_action, self.actions)
        if self.keys and len(self.keys) != len(self.actions):
            raise ShailError(
                f"{self.name} suggests {len(self.keys)} keys. Give one for each action."
            )

    def _check_names(self) -> None:
        parts = [] if self.action_space.names == ["action"] else self.action_space.names
        names = [*self.feature_names, *self.signal_names, *parts]
        if self.candidates:
            names += ["candidates", *(attribute.name for attribute in self.candidates)]
        taken = {name.lower() for name in (*names, *self.extras, *RESERVED_NAMES)}
        if any(feature.alias.lower() in taken for feature in self.features):  # A name wins.
            kept = (replace(f, alias="") if f.alias.lower() in taken else f for f in self.features)
            force_setattr(self, "features", tuple(kept))
        names += [feature.alias for feature in self.features if feature.alias]
        for name in names:
            if not (name.isascii() and name.isidentifier()):
                raise ShailError(
                    f"{self.name} has a feature, signal or part called {name!r}. "
                    "Use letters, digits and underscores, and start with no digit."
                )
        uses = Counter(name.lower() for name in (*names, *self.extras, *RESERVED_NAMES))
        for name in (name for name in uses if uses[name] > 1):
            raise ShailError(f"{self.name} uses the name {name!r}, which is taken. Rename it.")

    @cached_property
    def action_space(self) -> ActionSpace:
        if self.candidates:
            return CANDIDATE_PLACES
        if self.action_parts:
            return ActionSpace(self.action_parts, self.action_layout)
        return ActionSpace.of_choices(self.actions, self.first_action)

    @property
    def observed(self) -> tuple[str, ...]:
        """The columns that a policy acts on."""
        if self.candidates:
            return "features", "legal", "candidates"
        return ("features", "legal") if self.legal else ("features",)

    @property
    def most_candidate_numbers(self) -> int:
        """In one state's row of the `candidates` column."""
        return CANDIDATE_PLACES.logits * len(self.candidates)

    @property
    def feature_names(self) -> list[str]:
        return [feature.name for feature in self.features]

    @property
    def signal_names(self) -> list[str]:
        return [signal.name for signal in self.signals]

    def expert(self, name: str) -> Expert:
        experts = {expert.name: expert for expert in self.experts}
        if name not in experts:
            raise UnknownNameError.among(f"expert of {self.name}", name, experts)
        return experts[name]
