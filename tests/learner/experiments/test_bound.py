"""Theorem 1, and the exact quantities that its experiment rests on."""

import csv
import json
from itertools import pairwise, product
from math import log

import numpy as np
import pytest

from shail.experiments.bound import DELTA, Mdp, error_bound, measure, run_bound
from shail_protocol.errors import ShailError


def test_the_bound_is_the_papers_formula():
    assert error_bound(10, 100, 0.05) == pytest.approx(log(2000) / 10)
    assert error_bound(1, 10**400, 0.5) == pytest.approx(400 * log(10) + log(2))


@pytest.mark.parametrize("arguments", [(0, 1), (1, 0), (1, 1, 0), (1, 1, 1), (1, 1, float("nan"))])
def test_impossible_arguments_are_refused(arguments):
    with pytest.raises(ShailError, match="no bound"):
        error_bound(*arguments)


def test_values_errors_and_visits_match_a_list_of_all_trajectories():
    rng = np.random.default_rng(0)
    mdp = Mdp(rng.dirichlet(np.ones(3)), rng.dirichlet(np.ones(3), (3, 2)), horizon=3)
    policies, rewards, teacher = mdp.policies(), rng.normal(size=(3, 2)), np.array([1, 0, 1])

    def expected(actor, amount):
        return sum(
            mdp.start[path[0]]
            * np.prod([mdp.transitions[s, actor[s], t] for s, t in pairwise(path)])
            * amount(np.array(path))
            for path in product(range(3), repeat=3)
        )

    values = [expected(p, lambda path, p=p: rewards[path, p[path]].sum()) for p in policies]
    errors = [expected(teacher, lambda path, p=p: (p != teacher)[path].any()) for p in policies]
    visits = expected(teacher, lambda path: np.isin(range(3), path))
    assert len(np.unique(policies, axis=0)) == 8
    np.testing.assert_allclose(mdp.values(policies, rewards), values)
    np.testing.assert_allclose(mdp.errors(policies, teacher), errors)
    np.testing.assert_allclose(mdp.visited(teacher, 20_000, rng).mean(axis=0), visits, atol=0.015)


def test_the_bound_holds_and_better_shaping_errs_less():
    points = measure(trials=200, seed=1)
    assert max(point.share_over_bound for point in points) <= DELTA
    helpful, empty, hostile = (point for point in points if point.trajectories == 4)
    assert helpful.rivals < empty.rivals == hostile.rivals == 2**12
    assert helpful.mean_error < empty.mean_error < hostile.mean_error


def test_the_command_writes_a_table_and_a_plot_and_overwrites_neither(cli, tmp_path):
    printed = json.loads(cli("experiment", "bound", "--repeats", 20, "-o", "b", "--json").stdout)
    rows = list(csv.DictReader((tmp_path / "b/results.csv").read_text().splitlines()))
    assert [float(row["bound"]) for row in rows] == [row["bound"] for row in printed["results"]]
    assert (tmp_path / "b/bound.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(ShailError, match="--force"):
        run_bound(tmp_path / "b", 20, 0, force=False)
