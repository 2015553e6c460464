"""Questions for a person, as a table to fill in."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from shail.asking.choosing import choose_questions
from shail.asking.visits import Visits, steps_to_play, visit
from shail.common.arguments import require_kind, whole_number
from shail.common.seeds import Series, generator
from shail.common.storage import PathLike, refuse_to_overwrite, write_csv
from shail.data.demonstrations import Demonstrations
from shail.data.vocabulary import as_text
from shail.data.writing import table_rows
from shail.policies.demonstrated import demonstrated_inputs
from shail.rewards.reward import Reward
from shail.runs.evaluation import playable_policy
from shail.runs.run import Run
from shail.settings import MOST_QUESTIONS
from shail.simulation.budget import Budget
from shail.simulation.simulator import Simulator
from shail_protocol.actions import ActionPart
from shail_protocol.environment import Environment
from shail_protocol.episodes import Integers
from shail_protocol.errors import ShailError

GUESS = "policy_guess"


@dataclass(frozen=True, repr=False)
class Questions:
    environment: Environment
    visits: Visits
    chosen: Integers
    """Among the visits' decisions, the most useful first."""

    def __len__(self) -> int:
        return len(self.chosen)

    @cached_property
    def guesses(self) -> Demonstrations:
        """The states, each with the policy's likeliest action."""
        policy, pairs = self.visits.policy, self.visits.singly(self.chosen)
        inputs = demonstrated_inputs(pairs, policy.encoding, policy.memory)
        codes = policy.decide(inputs, pairs.features, pairs.legal, pairs.candidates)
        pairs.actions = policy.action_space.values(codes)
        return pairs

    def save(self, path: PathLike, force: bool = False) -> None:
        """Once some are answered, `load_demonstrations` reads the file."""
        require_room_for_questions(Path(path), force)
        write_csv(Path(path), self._rows())

    def _rows(self) -> Iterator[Sequence[Any]]:
        """As demonstrations are written, with the actions moved aside into spare columns."""
        environment, parts = self.environment, self.environment.action_space.parts
        header, *rows = table_rows(self.guesses, environment)
        if environment.candidates:
            start = 2 + len(environment.features) + len(environment.candidates)
        else:
            start = 1 + len(environment.features)
        end = start + len(parts)
        spare = [GUESS] if len(parts) == 1 else [f"{GUESS}_{name}" for name in header[start:end]]
        yield [*header[:end], *spare, *header[end:]]
        for row in rows:
            guess = row[start:end]
            if not environment.candidates:
                guess = list(map(_cell, parts, guess, strict=True))
            yield [*row[:start], *[""] * len(parts), *guess, *row[end:]]


def ask(sim: Simulator, run: Run, n: int = 20, *, seed: int = 0) -> Questions:
    """Up to `n` states that a run's policy reaches, in which a teacher's answer would help most."""
    require_kind("sim", sim, Simulator)
    policy, count = playable_policy(sim, run, None), whole_number("n", n, 1, MOST_QUESTIONS)
    environment, settings = sim.environment, run.settings
    shaping = Reward(settings.shaping, environment, "shaping") if settings.shaping else None
    series = Series(seed, f"questions after {len(run.demonstrations)} pairs")
    visits = visit(sim, policy, shaping, steps_to_play(environment, count), series, Budget())
    labelled, rng = settings.retime(run.demonstrations), generator(seed, "questions")
    if not len(chosen := choose_questions(visits, labelled, count, rng)):
        raise ShailError(
            "There is nothing to ask: every state in which the policy had a choice has a label "
            "already. Try another --seed, or read the run's verdict."
        )
    return Questions(environment, visits, chosen)


def require_room_for_questions(path: Path, force: bool) -> None:
    if path.suffix.lower() != ".csv" or path.is_dir():
        raise ShailError(f"Questions go in a CSV file, and {path} is not. End the name in .csv.")
    refuse_to_overwrite(path, force)


def _cell(part: ActionPart, value: float) -> Any:
    """A choice by its name, if that is a word."""
    name = dict(zip(part.values.tolist(), part.choices, strict=True)).get(value, "")
    return name if name == as_text(name) else value
