"""Experiments: their files, their workers, and carrying on after a kill."""

import csv
import json
import os
import re
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import msgspec
import numpy as np
import pytest

import desk
from shail.experiments.curves import estimate
from shail.experiments.description import PAPER, find_file, read_experiment
from shail.experiments.folder import Folder, write_results
from shail.experiments.jobs import Row
from shail.experiments.running import run_experiment
from shail.experiments.study import Study
from shail.solvers import METHODS
from shail.solvers.paper import PUBLISHED
from shail_protocol.errors import ShailError

BASE = 'environment = "cartpole"\npairs = [8, 16]\nrepeats = 2\nhorizon = 30\neval_episodes = 20\n'
BASE += 'policy = "linear"\nupdates_per_step = 0\n'

OWN = f"""{BASE}
expert = "mine:lean"
shaping = "mine:upright"
score = "balanced"
methods = ["il", "mine:climb"]
"""

MINE = '''
import os
import time
from pathlib import Path

import numpy as np
from my_helper import LEAN


def lean(features, legal):
    return (features @ LEAN > 0).astype(int)


def upright(steps):
    return -abs(steps["theta"])


def climb(problem):
    """A process that takes the file $FUSE dies, and one with $HOLD stops at its third call."""
    try:
        os.remove(os.environ.get("FUSE", ""))
        os._exit(1)
    except FileNotFoundError:
        pass
    if hold := os.environ.get("HOLD"):
        with open(hold, "a") as file:
            file.write(f"{os.getpid()}\\n")
        while len(Path(hold).read_text().split()) > 2:
            time.sleep(0.1)
    tries = problem.start + problem.rng.normal(size=(5, *problem.start.shape))
    yield tries[problem.returns(tries, problem.fresh_seeds(3)).sum(axis=1).argmax()]


def fussy(problem):
    if len(problem.pairs) == 8:
        raise ValueError("too few")
    yield problem.start


def fatal(problem):
    if len(problem.pairs) == 8:
        os._exit(1)
    yield problem.start
'''


def write(folder, text):
    (folder / "mine.py").write_text(MINE)
    (folder / "my_helper.py").write_text("LEAN = [0.0, 0.1, 1.0, 0.5]\n")
    (folder / "own.toml").write_text(text)
    return folder / "own.toml"


def read_results(path):
    rows = {}
    with path.open(newline="", encoding="utf-8") as file:
        for line in csv.DictReader(file):
            row = msgspec.convert({k: v or None for k, v in line.items()}, Row, strict=False)
            rows.setdefault(line["experiment"], []).append(row)
    return rows


def untimed(folder):
    rows = list(csv.DictReader((folder / "results.csv").read_text().splitlines()))
    return [{key: row[key] for key in row if key != "seconds"} for row in rows]


def wait_until(condition):
    deadline = time.monotonic() + 100
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return value


@contextmanager
def started(*arguments, cwd, **environment):
    command = [sys.executable, "-m", *map(str, arguments)]
    env = os.environ | {name: str(value) for name, value in environment.items()}
    with subprocess.Popen(command, cwd=cwd, env=env) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def own_modules_forgotten():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "path", list(sys.path))
        yield
    for name in "mine", "my_helper":
        sys.modules.pop(name, None)


@pytest.fixture(autouse=True)
def _fresh_imports():
    with own_modules_forgotten():
        yield


class InThisProcess(ThreadPoolExecutor):
    """Workers that take no seconds to start."""

    close = ThreadPoolExecutor.shutdown

    def capacity(self):
        return 1


@pytest.fixture
def run(tmp_path, address, monkeypatch):
    monkeypatch.setattr("shail.experiments.running.Processes", InThisProcess)

    def run(text, output="out", **how):
        path = str(write(tmp_path, text))
        return run_experiment(path, {"simulator": address}, output=tmp_path / output, **how)

    return run


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory, address):
    """What two local workers make of the user's own experiment."""
    folder = tmp_path_factory.mktemp("unbroken")
    with own_modules_forgotten():
        run_experiment(str(write(folder, OWN)), {"simulator": address}, output=folder, workers=2)
    assert {row["status"] for row in untimed(folder)} == {"ok"}
    return untimed(folder)


def study(tmp_path, sim, text):
    path = write(tmp_path, text)
    return Study(path, read_experiment(path, {}), sim, 20)


def test_the_built_in_experiments_are_the_papers():
    assert {read_experiment(find_file(name), {}).policy for name in PAPER} == {"linear"}
    for name in PAPER:
        cells = read_experiment(find_file(name), {}).cells()
        counts = [10, 20, 50, 100, 200, 400, 800, 1600]
        counts = [100, 400, 1600, 4617] if name == "handwriting" else counts
        assert sorted({cell.pairs for cell in cells}) == counts
        for method, expected in {"shail": 50 * len(counts), "shail-paper": 30, "rl": 1}.items():
            assert sum(cell.method == method for cell in cells) == expected
    narrowed = read_experiment(find_file("driving-e1"), {"pairs": [10], "repeats": 2}).cells()
    assert {(cell.pairs, cell.repeat) for cell in narrowed} == {(10, 0), (10, 1)}
    assert len(narrowed) == 4 * 2 + 1


@pytest.mark.parametrize(
    ("extra", "named"),
    [
        ("repaets = 3", "'repaets'. Did you mean 'repeats'"),
        ("[published]\nlerning_rate = 1", "'lerning_rate'. Did you mean 'learning_rate'"),
        ("[published]\ndiscount = 2", "discount is 2"),
        ("[published]\npairs = [0]", "published.pairs[0]"),
        ("[options]\nwind = 2", "wind"),
        ('methods = ["shial"]', "'shial'. Did you mean 'shail'"),
        ("methods = []", "methods"),
        ('methods = ["mine:absent"]', "'absent'"),
        ('methods = ["my_helper:LEAN"]', "not a function"),
        ("seed = -1", "seed"),
        ("slack = nan", "slack is nan"),
        ('slack = "loose"', "slack"),
        ('expert = "e3"', "'e3'"),
        ('shaping = "balancd + 1"', "balancd"),
        ('score = "nothing + 1"', "nothing"),
        ('features = "cubic"', "'cubic'"),
        ('demos = "absent.csv"', "absent.csv"),
        ("seed = ", "not valid TOML"),
        ("seed = " + "[" * 5000, "not valid TOML"),
        ("#" * 2**20, "over 1,048,576 bytes"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_file_is_refused_by_name_before_any_work(run, tmp_path, extra, named):
    with pytest.raises(ShailError, match=re.escape(named)):
        run(BASE + extra)
    assert not (tmp_path / "out").exists()


def test_more_pairs_than_exist_are_refused(run):
    with pytest.raises(ShailError, match="only 4617 pairs"):
        run('environment = "handwriting"\npairs = [5000]')


@pytest.mark.parametrize("from_file", [False, True])
def test_demonstrations_are_nested_and_shared_and_differ_by_repeat(tmp_path, cartpole, from_file):
    text = BASE + 'methods = ["shail", "il-paper"]\n'
    if from_file:
        demos = cartpole.demonstrate(60)
        demos.episodes = np.arange(60) // 5
        demos.save(tmp_path / "mine.csv", cartpole.environment)
        text += 'demos = "mine.csv"'
    planned = study(tmp_path, cartpole, text)
    shown = {
        (cell.method, cell.pairs, cell.repeat): demos.features
        for job in planned.jobs(planned.cells, pytest.fail)
        for cell, demos in job.cells.items()
    }
    assert len(shown["shail", 16, 0]) == 16
    assert np.array_equal(shown["shail", 16, 0][:8], shown["il-paper", 8, 0])
    assert not np.array_equal(shown["shail", 16, 0], shown["shail", 16, 1])


def test_cells_that_share_a_fit_have_the_same_kind_of_floor(tmp_path, cartpole):
    planned = study(tmp_path, cartpole, f"{BASE}methods = {list(METHODS)}")
    jobs = list(planned.jobs(planned.cells, pytest.fail))
    assert Counter(cell for job in jobs for cell in job.cells) == Counter(planned.cells)
    for job in jobs:
        assert len({cell.method in PUBLISHED for cell in job.cells}) == 1


def test_changed_settings_files_and_code_never_mix_with_old_results(tmp_path, cartpole):
    def identity(text):
        return study(tmp_path, cartpole, OWN + 'test_demos = "held.csv"\n' + text).identity()

    def reopen(settings):
        return Folder(tmp_path / "out", settings, force=False)

    cartpole.demonstrate(10).save(tmp_path / "held.csv", cartpole.environment)
    reopen(identity("")).begin()
    reopen(identity("[published]\nrepeats = 1"))
    for text, key in ("slack = 0.1", "slack"), ("[published]\nrestarts = 1", "published.restarts"):
        with pytest.raises(ShailError, match=f": {key} changed"):
            reopen(identity(text))
    planned = study(tmp_path, cartpole, OWN + 'test_demos = "held.csv"')
    (tmp_path / "my_helper.py").write_text("LEAN = [0, 0, 1, 0]")
    with pytest.raises(ShailError, match="the module my_helper changed"):
        reopen(planned.identity())
    cartpole.demonstrate(11).save(tmp_path / "held.csv", cartpole.environment, force=True)
    with pytest.raises(ShailError, match="test_demos changed"):
        reopen(identity(""))


def test_all_five_methods_run_and_an_infeasible_cell_has_no_policy(run, tmp_path):
    text = f"""{BASE.replace("repeats = 2", "repeats = 1")}
        methods = ["shail", "il", "shail-paper", "il-paper", "rl"]
        [published]
        pairs = [16]
        iterations = 2
        rl_iterations = 2
        restarts = 1
        check_episodes = 1
        most_multiplier = 1
    """
    rows = run(text).rows["own"]
    assert read_results(tmp_path / "out/results.csv") == {"own": rows}
    assert (tmp_path / "out/curves.png").read_bytes().startswith(b"\x89PNG")
    assert len(rows) == 2 + 2 + 1 + 1 + 1 + 1
    for row in rows:
        infeasible = row.method == "shail-paper"
        assert row.status == ("infeasible" if infeasible else "ok")
        assert (row.score is None) == (row.test_accuracy is None) == infeasible
        assert bool(row.simulator_steps) == (row.method in ("shail", "shail-paper", "rl"))
    assert {row.score for row in rows if row.method == "expert"} == {30}

    assert run(text).resumed == len(rows)


def test_a_damaged_cell_is_done_again_and_force_discards_only_results(tmp_path):
    folder, rows = Folder(tmp_path, {"seed": 0}, False), [Row("il", 8, k, "ok") for k in (0, 1)]
    folder.begin()
    for row in rows:
        folder.save(row)
    (tmp_path / "cells/il.8.0.json").write_text("{")
    assert [folder.load(row.cell) for row in rows] == [None, rows[1]]

    mine = [tmp_path / name for name in ("notes.txt", "cells/tissue.csv", "cells/a.1.2.json")]
    for file in mine:
        file.write_text("{}")
    write_results(results := tmp_path / "results.csv", {"own": rows})
    results.chmod(0o600)
    Folder(tmp_path, {"seed": 1}, force=True).begin()
    assert (folder.load(rows[1].cell), read_results(results)) == (None, {})
    write_results(results, {"own": rows})
    assert results.stat().st_mode & 0o777 == 0o600
    assert [file.read_text() for file in mine] == ["{}"] * 3


@pytest.mark.parametrize("name", ["results.csv", "curves.png", "experiment.json"])
def test_force_never_replaces_a_strangers_file(tmp_path, name):
    (tmp_path / name).write_text('{"mine": 1}')
    with pytest.raises(ShailError, match=f"{name} was not written by"):
        Folder(tmp_path, {"seed": 0}, force=True)


def test_a_failed_cell_loses_no_others(cli, tmp_path, address):
    write(tmp_path, BASE + 'methods = ["il", "mine:fussy", "mine:fatal"]')
    flags = "--repeats", 1, "--workers", 1, "--simulator", address, "--json"
    done = cli("experiment", "own.toml", *flags, fails=True)
    assert "2 of 7 cells failed" in done.stderr
    assert "too few" in done.stderr
    printed = json.loads(done.stdout)
    failed = [(r["method"], r["pairs"]) for r in printed["results"]["own"] if r["score"] is None]
    assert failed == [("mine:fussy", 8), ("mine:fatal", 8)]
    assert len(list((tmp_path / printed["folder"] / "cells").iterdir())) == 5


def test_a_killed_run_resumes_to_what_an_unbroken_one_gives(run, tmp_path, address, unbroken):
    psutil = pytest.importorskip("psutil")
    write(tmp_path, OWN)
    hold = tmp_path / "hold"
    hold.touch()
    command = "shail_cli", "experiment", "own.toml", "-o", "out", "--workers", 1
    with started(*command, cwd=tmp_path, HOLD=hold, SHAIL_SIMULATOR=address) as process:
        wait_until(lambda: process.poll() is not None or len(hold.read_text().split()) > 2)
        assert process.poll() is None
        worker = psutil.Process(int(hold.read_text().split()[0]))
    wait_until(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)

    tally = run(OWN)
    assert 0 < tally.resumed < tally.cells
    assert untimed(tmp_path / "out") == unbroken


def test_a_dask_cluster_with_no_shared_files_survives_a_dying_worker(run, tmp_path, unbroken):
    distributed = pytest.importorskip("distributed")
    elsewhere, fuse = tmp_path / "elsewhere", tmp_path / "fuse"
    elsewhere.mkdir()
    fuse.touch()
    local = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    with ExitStack() as exits:
        card = elsewhere / "scheduler.json"
        flags = "--port", 0, "--scheduler-file", card, *local
        exits.enter_context(started("distributed.cli.dask_scheduler", *flags, cwd=elsewhere))
        wait_until(lambda: card.exists() and card.read_text().endswith("}"))
        scheduler = json.loads(card.read_text())["address"]
        command = "distributed.cli.dask_worker", scheduler, "--no-nanny", "--nthreads", 1, *local
        workers = [exits.enter_context(started(*command, cwd=elsewhere, FUSE=fuse)) for _ in "ab"]
        with distributed.Client(scheduler) as client:
            client.wait_for_workers(2, timeout=100)
        run(OWN, "cluster", scheduler=scheduler)
        assert {worker.poll() for worker in workers} == {None, 1}
    assert untimed(tmp_path / "cluster") == unbroken


def test_numbers_get_their_own_columns_and_the_published_methods_refuse_them(tmp_path):
    text = 'environment = "gym:Cart-v0"\npairs = [10]\nrepeats = 1\neval_episodes = 2\n'
    text += 'expert = "desk:homing"\npolicy = "linear"\nhistory = 2\n'
    with desk.connected("gym:Cart-v0") as sim:
        with pytest.raises(ShailError, match="il-paper"):
            study(tmp_path, sim, text + 'methods = ["il-paper"]')
        found = study(tmp_path, sim, text + f'methods = ["il"]\nsimulator = "{sim.client.address}"')
        il, expert = (row for job in found.jobs(found.cells, print) for row in job())
    assert (expert.test_mean_error, expert.test_explained_variance) == (0, 1)
    assert 0 < il.train_mean_error < il.test_mean_error
    write_results(tmp_path / "results.csv", {"e": [il, expert]})
    assert read_results(tmp_path / "results.csv") == {"e": [il, expert]}


def test_an_experiment_measures_the_tree_that_it_asks_for(tmp_path):
    text = 'environment = "desk:vans"\npairs = [30]\nrepeats = 1\neval_episodes = 5\n'
    text += 'expert = "desk:sized"\npolicy = "tree"\nleaves = 2\nmax_steps = 48\n'
    with desk.connected("desk:vans") as sim:
        found = study(tmp_path, sim, text + f'methods = ["il"]\nsimulator = "{sim.client.address}"')
        il, _ = (row for job in found.jobs(found.cells, print) for row in job())
    assert 0.5 < il.train_accuracy < 0.9  # The teacher has three actions.
    assert 0 < il.simulator_steps <= 48


def test_intervals_are_students():
    found = estimate([1, 2, 3, 6])
    assert (found.mean, found.interval) == pytest.approx((3, 3.1824 * (14 / 3 / 4) ** 0.5), 1e-4)
    assert estimate([5]).interval is None
