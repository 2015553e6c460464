"""Shaping rewards, as expressions and as functions."""

import dataclasses

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shail import ShailError
from shail.common.expressions import Expression
from shail.rewards.reward import Reward, Steps, shaping_reward
from shail_protocol.environment import Environment, Feature, Shaping, Signal
from shail_protocol.episodes import TERMINATED, TRUNCATED, Rollouts

ENVIRONMENT = Environment(
    "toy",
    features=(Feature("x"), Feature("zone", "CATEGORICAL", categories=("north", "south"))),
    signals=(Signal("hit"), Signal("secret", score_only=True)),
    actions=("wait", "go"),
    first_action=1,
    horizon=2,
    max_batch=1,
    shapings=(Shaping("safe", "-hit"),),
)
# Two episodes, of two steps and of one.
ROLLOUTS = Rollouts(
    np.array([2, 1]),
    np.array([TRUNCATED, TERMINATED]),
    {
        "features": np.array([[0, 0], [1, 1], [3, 0], [10, 0], [-2, 1]]),
        "hit": np.array([0, 1, 0, 0, 1], np.uint8),
        "secret": np.ones(5),
    },
    np.array([0, 1, 1]),
)


def rewards(source):
    return shaping_reward(source, ENVIRONMENT).of_steps(Steps.of(ENVIRONMENT, ROLLOUTS)).tolist()


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (None, [-1, 0, -1]),
        ("safe", [-1, 0, -1]),
        ("−hit", [-1, 0, -1]),
        ("0", [0, 0, 0]),
        ("x - prev(x)", [1, 2, -12]),
        ("-(abs(x) > 1)", [0, -1, -1]),
        ("(x > 0) + (x > 2)", [1, 2, 0]),
        ("0 < x < 2", [1, 0, 0]),
        ("hit and not terminated", [1, 0, 0]),
        ("5 if step == 1 else action", [1, 5, 2]),
        ("(zone == 'south') - (action != 'go')", [0, 0, 1]),
        ("clip(x, 0, 2) + max(x, 2)", [3, 5, 2]),
        (lambda s: s["x"] - s.prev("x") - s["hit"] + s["features"][:, 1], [1, 2, -12]),
    ],
)
def test_values(source, expected):
    assert rewards(source) == expected


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("hit +* 2", r"character 6(?s:.)*hit \+\* 2\n {9}\^"),
        ("", "character 1"),
        ("-hti", "Did you mean 'hit'"),
        ("unsafe", "Choose from: safe, hit"),
        ("secret + 1", "only for reports"),
        (lambda steps: steps["secret"], "Unknown signal or feature 'secret'"),
        ("zone == 'east'", "north, south"),
        ("x ^ 2", r"\*\*"),
        ("max(x)", "2 argument"),
        ("__import__('os')", "call only these"),
        ("x.real", "only numbers"),
        ("[x for x in hit]", "only numbers"),
        ("hit + log(x) * 2", r"nan in episode 1, step 0, at log\(x\)"),
        ("9**9**9**9", "inf"),
        ("-" * 200 + "x", "nests"),
        ("x+" * 3000 + "x", "limit"),
        (lambda steps: [1, 2], "a number for each of the 3 steps"),
        (lambda steps: 1 / 0, "ZeroDivisionError at test_shaping.py"),
    ],
)
def test_faults_name_their_place(source, message):
    with pytest.raises(ShailError, match=message):
        rewards(source)


def test_a_score_may_use_what_shaping_may_not():
    assert Reward("secret", ENVIRONMENT, "score").of_episodes(ROLLOUTS).tolist() == [2, 1]


expressions = st.recursive(
    st.sampled_from(["hit", "2", "0.5"]),
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from("+-*>"), inner)
        | st.builds("abs({})".format, inner)
        | st.builds("-{} / 4".format, inner)
    ),
    max_leaves=6,
)


@given(expressions, st.lists(st.integers(-3, 3), min_size=4, max_size=4))
def test_expressions_agree_with_python_and_totals_with_steps(text, hits):
    expected = sum(eval(text, {"hit": hit}) for hit in hits)
    reward, lengths = Reward(text, ENVIRONMENT, "shaping"), np.array([4])
    steps = Rollouts(lengths, np.array([TRUNCATED]), {"hit": np.array([0, *hits])}, np.zeros(4))
    assert reward.of_episodes(steps) == pytest.approx([expected])
    if reward.is_affine:
        totals = Rollouts(lengths, steps.endings, {"hit": np.array([sum(hits)])})
        assert reward.of_episodes(totals) == pytest.approx([expected])


@given(st.text("x1e+-*/()<=,.'\\ \0[]ifprev", max_size=12))
def test_any_text_gives_a_value_or_our_error(text):
    try:
        value = Expression(text, {"x": {}})(lambda name, previous: np.ones(2))
    except ShailError:
        return
    assert np.asarray(value).dtype == np.float64


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ({"signals": (Signal("terminated"),)}, [1, 0, 1]),
        ({"features": (Feature("terminated"), Feature("zone"))}, [1, 3, -2]),
    ],
)
def test_a_simulators_own_terminated_is_not_hidden(names, expected):
    environment = msgspec.structs.replace(ENVIRONMENT, **names)
    columns = {"features": ROLLOUTS.columns["features"]}
    if "signals" in names:
        columns["terminated"] = ROLLOUTS.columns["hit"]
    steps = Steps.of(environment, dataclasses.replace(ROLLOUTS, columns=columns))
    assert shaping_reward("terminated", environment).of_steps(steps).tolist() == expected
