"""Logs with one row for each candidate."""

from types import SimpleNamespace

import numpy as np
import pytest

from shail import Demonstrations, ShailError, load_demonstrations
from shail_protocol.environment import Environment, Feature

ATTRIBUTES = Feature("minutes"), Feature("kind", "CATEGORICAL", categories=("plain", "rush"))
HEADER = "decision,load,minutes,kind,chosen\n"
ROWS = ["a,0.5,3,plain,0", "a,0.5,4,rush,1", "b,1.5,5,plain,1"]
ROWS += ["c,2.5,6,rush,0", "c,2.5,7,plain,0", "c,2.5,8,plain,1"]
LISTS = [[[3, 0], [4, 1]], [[5, 0]], [[6, 1], [7, 0], [8, 0]]]


def shop(*features):
    fields = {"candidates": ATTRIBUTES, "legal": True, "horizon": 9, "max_batch": 1}
    environment = Environment("shop", features=tuple(map(Feature, features)), **fields)
    return SimpleNamespace(environment=environment)


SHOP = shop("load")


@pytest.fixture
def load(tmp_path):
    def load(rows, header=HEADER, sim=SHOP, **keywords):
        (tmp_path / "log.csv").write_text(header + "\n".join(rows))
        return load_demonstrations(tmp_path / "log.csv", sim, **keywords)

    return load


def lists_of(demos):
    return [some[legal].tolist() for some, legal in zip(demos.candidates, demos.legal, strict=True)]


SAME = {
    "clean": ROWS,
    "crosses": [row[:-1] + ("x" if row[-1] == "1" else "") for row in ROWS],
    "labels that come again": [row.replace("c,", "a,") for row in ROWS],
    "sorted by something else": [ROWS[at] for at in (0, 2, 3, 1, 4, 5)],
    "the state given once": [ROWS[0], "a,,4,rush,yes", *ROWS[2:]],
}


@pytest.mark.parametrize("rows", SAME.values(), ids=SAME)
def test_each_decision_is_a_pair(load, rows):
    demos = load(rows)
    assert (demos.features.tolist(), demos.actions.tolist()) == ([[0.5], [1.5], [2.5]], [1, 0, 2])
    assert lists_of(demos) == LISTS
    assert demos.lists.rows.shape == (6, 2)
    assert demos.origin(2).endswith("row 7")


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([*ROWS[:-1], "c,2.5,8,plain,0"], "rows 5 to 7 are one decision, in which 0 candidates"),
        (["a,0.5,3,plain,1", *ROWS[1:]], "rows 2 to 3 are one decision, in which 2 candidates"),
        (["a,9,3,plain,0", *ROWS[1:]], "rows 2 to 3 .* load is both 0.5 and 9"),
        ([",0.5,3,plain,0", *ROWS[1:]], "row 2, column decision: No value"),
        (["a,0.5,3,odd,0", *ROWS[1:]], "row 2, column kind: .*'odd'"),
        (["a,0.5,3,plain,2", *ROWS[1:]], "row 2, column chosen: .*'2'"),
        (["a,0.5,,plain,0", *ROWS[1:]], "1 row: 2 .1 in column minutes"),
        (ROWS[:1] * 1000 + ROWS[1:], "rows 2 to 1002 list 1,001 candidates"),
    ],
)
def test_a_bad_log_is_refused_with_its_rows(load, rows, message):
    with pytest.raises(ShailError, match=message):
        load(rows)


def test_the_columns_may_have_other_names(load):
    header = "when,load,minutes,kind,taken\n"
    with pytest.raises(ShailError, match=r"no decision column.*a row for each candidate"):
        load(ROWS, header)
    assert lists_of(load(ROWS, header, columns="decision=when,chosen=taken")) == LISTS


def test_an_incomplete_row_takes_its_decision_along(load):
    assert lists_of(load(["a,0.5,,plain,0", *ROWS[1:]], skip_incomplete=True)) == LISTS[1:]


@pytest.mark.parametrize("sim", [SHOP, shop()])
def test_what_is_saved_loads_again(load, tmp_path, sim):
    demos = Demonstrations.join([load(ROWS, sim=sim)[[2, 0]], load(ROWS[2:3], sim=sim)])
    demos.save(tmp_path / "saved.csv", sim.environment)
    again = load_demonstrations(tmp_path / "saved.csv", sim)
    assert lists_of(again) == [LISTS[2], LISTS[0], LISTS[1]]
    assert (again.actions.tolist(), again.episodes.tolist()) == ([2, 1, 0], [0, 0, 1])
    np.testing.assert_array_equal(again.features, demos.features)


def test_a_log_that_has_grown_adds_only_what_is_new(load):
    sim = shop()
    assert lists_of(load(ROWS[:3], sim=sim).extended(load(ROWS, sim=sim))) == LISTS
    assert lists_of(load(ROWS[:3], sim=sim).extended(load(ROWS[3:], sim=sim))) == LISTS


def test_lists_of_dicts():
    jobs = [[{"kind": "rush", "minutes": 4}], [{"minutes": m, "kind": "plain"} for m in (1, 2)]]
    demos = Demonstrations([{"load": 1}, {"load": 2}], [0, 1], candidates=jobs, sim=SHOP)
    assert lists_of(demos) == [[[4, 1]], [[1, 0], [2, 0]]]
    demos.actions[0] = 1
    with pytest.raises(ShailError, match="pair 0 chose candidate 1, which is not among its 1"):
        demos.require_fit(SHOP.environment)
    with pytest.raises(ShailError, match="have no candidates"):
        Demonstrations([[1.0]], [0]).require_fit(SHOP.environment)
