"""An experiment checked against its simulator, and cut into jobs."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from shail.common.seeds import generator
from shail.common.storage import to_json
from shail.data.demonstrations import Demonstrations, episode_starts
from shail.data.readers import load_demonstrations
from shail.experiments.description import Cell, Experiment, name_of
from shail.experiments.jobs import Job, Row, Setup, seed_of
from shail.experiments.user_code import UserCode
from shail.rewards.reward import Reward, shaping_reward
from shail.settings import Recipe, Settings, choose_score, default_episodes
from shail.simulation.actors import find_expert
from shail.simulation.simulator import Simulator
from shail_protocol.errors import ShailError

STEPPED_TOGETHER = "shail-paper", "il-paper"
MOST_TOGETHER = 32
"""Problems in one job of those methods. A kill loses the jobs that are running."""

_NOT_IN_IDENTITY = "methods", "pairs", "repeats", "simulator", "demos", "test_demos", "published"
"""An identity leaves these out. It holds the demonstrations and `[published]` in other forms."""


class Study:
    """Whatever is wrong with an experiment is refused here, before any training."""

    def __init__(self, path: Path, experiment: Experiment, sim: Simulator, timeout: float) -> None:
        self.name, self.experiment, self._sim = name_of(path), experiment, sim
        self.code, environment = UserCode(path.parent), sim.environment
        self._demos, test_demos = (
            _load(path.parent, files, sim, experiment.columns)
            for files in (experiment.demos, experiment.test_demos)
        )
        expert = self.code.resolve(experiment.expert)
        if not expert and (not self._demos or len(environment.experts) == 1):
            expert = find_expert(None, environment).name
        settings = _settings(experiment, sim, expert if isinstance(expert, str) else None)
        for method in experiment.methods:
            if method != "expert":
                msgspec.structs.replace(settings, method=method).require_method_fits()
        shaping = self.code.resolve(experiment.shaping)
        self._columns = shaping_reward(shaping, environment).columns
        if settings.score:
            Reward(settings.score, environment, "score")  # Only to refuse a faulty one.
        methods = {name: self.code.resolve(name) for name in experiment.methods}
        self.setup = Setup(experiment, settings, expert, shaping, methods, test_demos, timeout)

        self.cells = experiment.cells()
        self._most_pairs = max((cell.pairs for cell in self.cells), default=1)
        if self._demos and self._most_pairs > len(self._demos):
            raise ShailError(
                f"pairs goes up to {self._most_pairs}, and demos holds {len(self._demos)}. "
                "Lower pairs, or record more."
            )
        if environment.train_episodes:
            self._demonstrations(0)  # Only to refuse more pairs than there are.
        if expert:
            repeats = max((cell.repeat + 1 for cell in self.cells), default=experiment.repeats)
            self.cells += [Cell("expert", 0, repeat) for repeat in range(repeats)]

    def identity(self) -> dict[str, Any]:
        """All that decides a cell's result, as JSON values. More cells can be added under it."""
        experiment = msgspec.to_builtins(self.experiment)
        found = {k: v for k, v in experiment.items() if k not in _NOT_IN_IDENTITY}
        for key, value in experiment["published"].items():
            if key not in _NOT_IN_IDENTITY:
                found[f"published.{key}"] = value
        found["demos"], found["test_demos"] = _digest(self._demos), _digest(self.setup.test_demos)
        # Which side plays a policy may change from run to run, and changes no result.
        task = msgspec.structs.replace(self._sim.environment, rollout=False, rollout_policies=())
        found["the simulator's description"] = sha256(to_json(task)).hexdigest()
        found["shail's version"] = version("shail")
        found |= {f"the module {name}": digest for name, digest in self.code.digests().items()}
        return dict(msgspec.json.decode(to_json(found)))

    def jobs(self, cells: Sequence[Cell], give_up: Callable[[Row], None]) -> Iterator[Job]:
        """The slow ones first. Each repeat's pairs are drawn once, so that its cells share them.

        Where they cannot be drawn, `give_up` gets the failed rows.
        """
        groups = self._groups(cells)
        last_use = {cell.repeat: index for index, group in enumerate(groups) for cell in group}
        drawn: dict[int, Demonstrations] = {}
        for index, group in enumerate(groups):
            ready = {}
            for cell in group:
                try:
                    if cell.repeat not in drawn:
                        drawn[cell.repeat] = self._demonstrations(cell.repeat)
                    # The expert's cell gets one pair, which tells whether the pairs are its own.
                    ready[cell] = drawn[cell.repeat][: cell.pairs or 1]
                except ShailError as error:
                    give_up(Row.failed(cell, error))
            if ready:
                yield Job(self.setup, ready)
            drawn = {repeat: demos for repeat, demos in drawn.items() if last_use[repeat] > index}

    def _groups(self, cells: Sequence[Cell]) -> list[list[Cell]]:
        """The cells of each job."""
        together = [cell for cell in cells if cell.method in STEPPED_TOGETHER]
        others = [cell for cell in cells if cell.method not in STEPPED_TOGETHER]
        return self._sharing_round_trips(together) + _sharing_fits(others)

    def _sharing_round_trips(self, cells: Sequence[Cell]) -> list[list[Cell]]:
        """As many problems in a group as one batch of `Play` holds."""
        fitting = self._sim.batch_size(self._columns) // self.experiment.published.restarts
        # One problem's step limit would stop all those that step with it.
        size = min(max(fitting, 1), MOST_TOGETHER) if self.experiment.max_steps is None else 1
        problems: dict[tuple[int, int], int] = {}
        groups = defaultdict(list)
        for cell in cells:
            number = problems.setdefault((cell.pairs, cell.repeat), len(problems))
            groups[number // size].append(cell)
        return list(groups.values())

    def _demonstrations(self, repeat: int) -> Demonstrations:
        """Fresh ones from the expert, or the files' episodes in an order of the repeat's own."""
        seed = seed_of(self.experiment, repeat)
        if not self._demos:
            return self._sim.demonstrate(self._most_pairs, self.setup.expert, seed)
        starts = np.flatnonzero(episode_starts(self._demos.episodes))
        parts = np.split(np.arange(len(self._demos)), starts[1:])
        order = generator(seed, "demonstrations").permutation(len(parts))
        return self._demos[np.concatenate([parts[k] for k in order])[: self._most_pairs]]


def _sharing_fits(cells: Sequence[Cell]) -> list[list[Cell]]:
    """Repeat by repeat, `rl` first and then the most pairs.

    `shail` and `il` on the same pairs make a group. Any other cell is alone: `rl` has another
    floor, and a user's solver may bring its process down.
    """
    groups = defaultdict(list)
    for cell in cells:
        label = "" if cell.method in ("shail", "il") else cell.method
        groups[cell.repeat, cell.method != "rl", -cell.pairs, label].append(cell)
    return [groups[key] for key in sorted(groups)]


def _settings(experiment: Experiment, sim: Simulator, expert: str | None) -> Settings:
    environment = sim.environment
    score, score_per_step = choose_score(environment, expert, experiment.score)
    return Settings(
        environment=environment,
        options=sim.options,
        score=score,
        score_per_step=score_per_step,
        eval_episodes=experiment.eval_episodes or default_episodes(environment),
        **{name: getattr(experiment, name) for name in Recipe.__struct_fields__},
    )


def _load(
    folder: Path, files: str | Sequence[str], sim: Simulator, columns: str | None
) -> Demonstrations | None:
    paths = [folder / name for name in ([files] if isinstance(files, str) else files)]
    return load_demonstrations(paths, sim, columns) if paths else None


def _digest(demos: Demonstrations | None) -> str | None:
    if not demos:
        return None
    arrays = demos.features, demos.actions, demos.episodes, demos.legal
    return sha256(b"".join(array.tobytes() for array in arrays if array is not None)).hexdigest()
