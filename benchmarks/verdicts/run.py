"""Train each case, do what its verdict says once, and see whether that mends it.

cd benchmarks && python -m verdicts.run [--tuning] [--seeds 0 1] [--only CAUSE ...] [--verbose]
"""

import argparse
import csv
import io
import os
import time
from collections import Counter
from collections.abc import Callable
from contextlib import chdir, redirect_stderr, redirect_stdout
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np

import shail
from shail import training
from shail.runs.diagnosis import diagnose
from shail.runs.results import RUN, Verdict
from shail_cli.main import app
from shail_simulator.catalog import find_builders
from shail_simulator.server import start_server
from tables import print_header, print_row
from verdicts.cases import HELD_OUT, TUNING, Case, Log
from verdicts.plants import HORIZON, KINDS, PLANTS, Hold, Teacher, action_of, good

MENDED = 0.9
"""The share of the gap from random play to the good teacher that a sound policy closes."""
QUICK = ["--policy", "linear", "--updates-per-step", "0"]
LIMIT = ["--max-steps", "4000"]
"""For a plant, unless its case has another."""


def episodes_of(task: str, teacher: Teacher, seeds: range) -> list[list[Any]]:
    """For each step: its episode, features, action and reward."""
    env, rows = Hold(*task.split()), []
    for seed in seeds:
        seen, _ = env.reset(seed=seed)
        for _ in range(HORIZON):
            action = action_of(teacher(env.plant, env.state), env.is_real)
            row = [seed, *seen.tolist(), np.ravel(action)[0]]
            seen, reward, *_ = env.step(action)
            rows.append([*row, reward])
    return rows


@cache
def scale_of(task: str, expert: str | None) -> tuple[float, float]:
    """The scores of random play and of the good teacher."""
    rng = np.random.default_rng(0)
    if " " in task:
        drawn: Teacher = lambda *_: rng.uniform(-1.5, 1.5)  # noqa: E731
        low, high = (
            sum(row[-1] for row in episodes_of(task, t, range(100))) for t in (drawn, good)
        )
        return low / 100, high / 100
    with shail.connect(task) as sim:
        count, demos = len(sim.environment.actions), sim.demonstrate(10, expert)
        named = shail.train(sim, demos, method="il", eval_episodes=200)
        results = shail.train(
            sim,
            demos,
            method="il",
            expert=lambda features, legal: rng.integers(count, size=len(features)),
            score=named.settings.score,
            eval_episodes=200,
        ).summary.results
    return results["expert"].score or 0, named.summary.results["expert"].score or 0


def write_logs(task: str, logs: tuple[Log, ...], seed: int, without: str = "") -> list[str]:
    """Give the flags that name the files. `without` names files or operators to leave out."""
    files: dict[str, list[list[Any]]] = {}
    for number, log in enumerate(logs):
        name, first = "log.csv" if log.operator else f"log{number}.csv", 10**4 * seed + 100 * number
        if (log.operator or name) not in without:
            rows = episodes_of(task, log.teacher, range(first, first + log.episodes))
            files.setdefault(name, []).extend([*row[:-1], log.operator] for row in rows)
    for name, rows in files.items():
        features = [f"obs{at}" for at in range(len(rows[0]) - 3)]
        with Path(name).open("w", newline="") as file:
            csv.writer(file).writerows([["episode", *features, "action", "operator"], *rows])
    return [word for name in files for word in ("--demos", name)]


def answer(task: str, path: Path) -> None:
    """As the good teacher."""
    env = Hold(*task.split())
    with path.open(newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        state = np.array([float(row.get(f"obs{at}", 0)) for at in range(3)])
        row["action"] = np.ravel(action_of(good(env.plant, state), env.is_real))[0]
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def command(*words: str) -> None:
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        app(list(words), standalone_mode=False)


def follow(verdict: Verdict, case: Case, train: list[str], seed: int) -> list[str] | None:
    """The next training. Where the advice needs a person, this does what it asks and no more."""
    again = [*train[:2], "--from", RUN, *["--method", "il"] * ("il" in train)]
    again += LIMIT * (" " in case.task)
    match verdict.cause, verdict.command[1:2]:
        case _, ["train"]:
            return verdict.command[1:]
        case "unfamiliar_states", _:
            command(*verdict.command[1:])
            answer(case.task, Path("questions.csv"))
            return [*again, "--demos", "questions.csv"]
        case "shaping", _:
            with shail.connect(train[1]) as sim:
                shaping = f"--shaping={sim.environment.shapings[0].expression}"
            return [*(train if "afresh" in verdict.advice else again), shaping]
        case "teachers", _:
            named = verdict.advice.partition("without ")[2].partition(", since")[0]
            return train + write_logs(case.task, case.logs, seed, named)
    return None


def closed(case: Case, folder: str) -> float:
    run = shail.load_run(folder)
    low, high = scale_of(case.task, run.settings.expert)
    return float(((run.summary.results["policy"].score or 0) - low) / (high - low))


def timed(function: Callable[..., Any], seconds: list[float]) -> Callable[..., Any]:
    def measured(*arguments: Any, **keywords: Any) -> Any:
        start = time.process_time()
        result = function(*arguments, **keywords)
        seconds.append(time.process_time() - start)
        return result

    return measured


def try_case(case: Case, seed: int, counts: Counter[str], is_verbose: bool) -> None:
    name = case.task.replace(" ", "")
    train = ["train", f"gym:{name}-v0" if " " in case.task else name, *case.flags.split(), *QUICK]
    train += LIMIT * (" " in case.task and "--max-steps" not in case.flags)
    train += ["--expert", f"verdicts.plants:{name}"] * case.has_expert
    common, seconds = ["--seed", str(seed), "--eval-episodes", "30"], list[float]()
    with (
        patch.object(training, "diagnose", timed(diagnose, seconds)),
        patch.object(shail, "train", timed(training.train, seconds)),
    ):
        command(*train, *write_logs(case.task, case.logs, seed + 1), *common, "-o", RUN)
    summary, before, after = shail.load_run(RUN).summary, closed(case, RUN), None
    assert summary.verdict
    cause = summary.verdict.cause
    if before >= MENDED:  # Some faults do no harm.
        counts.update(healthy=1, alarms=cause not in ("good", "unknown"), unsure=cause == "unknown")
    else:
        if following := follow(summary.verdict, case, train, seed + 1):
            command(*following, *common, "-o", "next")
            after = closed(case, "next")
        counts.update(failures=1, named=cause == case.cause, mended=(after or 0) >= MENDED)
    steps = summary.simulator_steps or sum(r.simulator_steps for r in summary.results.values())
    costs = summary.verdict.simulator_steps / steps, seconds[0] / (seconds[1] - seconds[0])
    shares = (None if share is None else f"{share:.0%}" for share in (before, after, *costs))
    print_row(case.task, case.flags, seed, case.cause, cause, *shares, round(1000 * seconds[0]))
    if is_verbose:
        print(f"    {summary.verdict.evidence} {summary.verdict.advice}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tuning", action="store_true", help="The half to tune on.")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--only", nargs="+", metavar="CAUSE")
    parser.add_argument("--verbose", action="store_true", help="Print each verdict.")
    arguments, counts = parser.parse_args(), Counter[str]()
    names = [f"gym:{plant}{kind}-v0" for plant in PLANTS for kind in KINDS]
    running = start_server(find_builders([*names, "driving", "cartpole"], {}))
    os.environ["SHAIL_SIMULATOR"] = running.address
    print_header(
        *("Task", "Flags", "Seed", "Fault", "Verdict", "Gap closed", "After the advice"),
        *("Added steps", "Added CPU", "CPU ms"),
    )
    for case in TUNING if arguments.tuning else HELD_OUT:
        for seed in arguments.seeds if case.cause in (arguments.only or case.cause) else ():
            with TemporaryDirectory() as folder, chdir(folder):
                try_case(case, seed, counts, arguments.verbose)
    running.server.stop(0)
    print(
        "\nOf {failures} failures, the verdict named the cause of {named}, and its advice mended "
        "{mended}.\nOf {healthy} healthy runs, it raised an alarm on {alarms}, and did not know "
        "on {unsure}.".format_map(counts)
    )


if __name__ == "__main__":
    main()
