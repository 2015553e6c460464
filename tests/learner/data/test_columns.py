"""Computed columns, columns of arrays, and rows with missing values."""

import pytest
from test_readers import CLEAN, NAMED, assert_clean, simulator

from shail import ShailError, load_demonstrations
from shail_protocol.environment import Feature

ONE = simulator("x")
LOG = "When,Charge (%),Mode,action\n2026-03-02 06:30,0.25,rush hour,0\n"
LOG += "2026-03-08T23:05+02:00,1,calm,1\n"


@pytest.fixture
def load(tmp_path):
    def load(text, sim, columns=None, **keywords):
        (tmp_path / "a.csv").write_text(text)
        return load_demonstrations(tmp_path / "a.csv", sim, columns, **keywords)

    return load


@pytest.mark.parametrize(
    ("expression", "values"),
    [
        ("100*charge", [25, 100]),
        ("hour(when)", [6, 23]),
        ("hour(when) + minute(when) / 5", [12, 24]),
        ("weekday(when) >= 5", [0, 1]),
        ("min(charge, 0.5) + yearday(when)", [61.25, 67.5]),
        ("mode == 'rush hour' and charge < 1", [1, 0]),
    ],
)
def test_a_column_may_be_an_expression(load, expression, values):
    assert load(LOG, ONE, f"x={expression},action=action").features.ravel().tolist() == values


@pytest.mark.parametrize(
    ("cell", "expression", "outcome"),
    [
        ("3/2/2026 6:00 PM", "hour(when)", 18),
        ("3/2/2026 6:00 PM", "day(when)", "The day of .* is unclear"),
        ("3/2/2026", "day(when, '%m/%d/%Y')", 2),
        ("13/2/2026", "month(when)", 2),
        ("03.02.2026 06:00", "month(when)", 2),
        ("2026/03/02", "month(when)", 3),
        ("06:30", "minute(when)", 30),
        ("06:30", "weekday(when)", "is unclear"),
        ("46083.25", "hour(when)", "row 2, column when: '46083.25' is no timestamp"),
        ("0", "1/when", "row 2, column 1/when: That gives inf"),
        ("0", "2*then", "column of .*'then'"),
        ("0", "prev(when)", "with no prev"),
        ("0", "when.__class__", "use only numbers"),
    ],
)
def test_timestamps_and_faults(load, cell, expression, outcome):
    arguments = f"when,action\n{cell},0\n", ONE, f"x={expression}"
    if isinstance(outcome, int):
        assert load(*arguments).features.item() == outcome
    else:
        with pytest.raises(ShailError, match=outcome):
            load(*arguments)


def test_an_expression_is_kept_for_later_tables(load):
    earlier = load(LOG, ONE, "x=100*charge")
    assert load("action,charge\n0,0.5\n", ONE, like=earlier).features.item() == 50
    assert load("action,x\n0,0.5\n", ONE, like=earlier).features.item() == 0.5


def test_an_episode_may_be_computed(load):
    assert load(LOG, ONE, "x=charge,episode=day(when)").episodes.tolist() == [0, 1]


def test_arrays_in_columns_of_other_names(load):
    text = "s,a,action_mask\n[0.5 -1.25],0,[1 1 0]\n[2 3.5],2,[0 0 1]\n[-4.75 0],1,[1 1 1]\n"
    assert_clean(demos := load(text, NAMED, "observation=s,action=a"))
    assert demos.legal.sum(axis=1).tolist() == [2, 1, 3]
    assert_clean(load(text, NAMED, like=demos))


def test_an_array_for_each_key_of_a_dict(load):
    sim = simulator(*(Feature(f"{key}{i}", path=(key,)) for key in ("goal", "state") for i in "01"))
    demos = load("state,obs.goal,action\n[3 4],[1 2],0\n", sim)
    assert demos.features.tolist() == [[1, 2, 3, 4]]


def test_missing_values_are_counted_together_or_left_out(tmp_path):
    (tmp_path / "a.csv").write_text(CLEAN.replace("\n2,", "\nn/a,,0\n1,1,\n2,"))
    (tmp_path / "b.csv").write_text("obs,action,done\n[1 2],0,\n[1 nan],0,0\n[7 8],0,1\n")
    counts = r"2 rows: 3, 4 \(1 in column x, 1 in column x_dot, 1 in column action\).*b.csv.*2 rows"
    with pytest.raises(ShailError, match=counts + ".*--skip-incomplete"):
        load_demonstrations(tmp_path, NAMED)
    demos = load_demonstrations(tmp_path, NAMED, skip_incomplete=True)
    assert_clean(demos[:3])
    assert (demos.features[3].tolist(), demos.episodes.tolist()) == ([7, 8], [0, 1, 1, 2])


def test_a_category_may_be_named_like_a_missing_value(load):
    sim = simulator(Feature("zone", "CATEGORICAL", categories=("EU", "NA")))
    assert load("zone,action\nNA,0\n,0\n", sim, skip_incomplete=True).features.item() == 1
