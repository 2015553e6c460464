"""Action spaces, and how a policy acts in them, against Gymnasium and plain arithmetic."""

from math import cos, inf, log, nan, pi, sqrt

import gymnasium
import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import kstest

from shail_protocol import messages
from shail_protocol.acting import choose, draw, draw_noise
from shail_protocol.actions import DTYPES, ActionLayout, ActionPart, ActionSpace
from shail_protocol.arrays import pack
from shail_protocol.environment import Environment, Feature
from shail_protocol.errors import ShailError

REAL, GEAR = ActionPart("push", "REAL", low=-1, high=2), ActionPart("gear", choices=("a", "b"))
MIXED = ActionSpace((REAL, GEAR, ActionPart("load", "WHOLE", low=0)))


def described(**fields):
    return Environment(
        "task", **{"features": (Feature("x"),), "horizon": 1, "max_batch": 1} | fields
    )


@st.composite
def spaces(draw):
    """Arrays of every type, within tuples and dicts."""
    parts = []

    def layout(depth, key=""):
        kind = draw(st.sampled_from(["ARRAY", "TUPLE", "DICT"])) if depth else "ARRAY"
        if kind != "ARRAY":
            items = tuple(layout(depth - 1, f"k{n}") for n in range(draw(st.integers(1, 2))))
            return ActionLayout(kind, key, items=items)
        shape, dtype = draw(st.sampled_from([(), (1,), (2, 2)])), draw(st.sampled_from(DTYPES))
        kinds = ["CHOICE", "WHOLE", "REAL"] if "float" in dtype else ["CHOICE", "WHOLE"]
        for _ in range(int(np.prod(shape))):
            name, part = f"part{len(parts)}", draw(st.sampled_from(kinds))
            if part == "CHOICE":
                parts.append(ActionPart(name, choices=("1", "0")))
            else:
                low = draw(st.sampled_from([None, -inf, -1e300, -(2.0**63), -0.1, 0.0]))
                high = draw(st.sampled_from([None, inf, 1e300, 2.0**64, 16_777_219.0, 1.1]))
                parts.append(ActionPart(name, part, low=low, high=high))
        return ActionLayout("ARRAY", key, shape, dtype)

    made = layout(2)
    return ActionSpace(tuple(parts), made)


@given(spaces(), st.integers(0, 99), st.sampled_from([0.1, 10, 1e9, 1e200]))
def test_any_outputs_give_a_native_action_within_its_bounds(space, seed, scale):
    outputs = scale * np.random.default_rng(seed).normal(size=(6, space.width))
    noise = draw_noise(space, np.arange(6, dtype=np.uint64), seed)
    codes = choose(space, outputs, None, noise, scale)
    with np.errstate(all="raise", under="ignore"):
        handed = space.native_layout.flatten(space.native(codes), 6).astype(float)

    for part, column in zip(space.parts, handed.T, strict=True):
        assert np.isfinite(column).all()
        assert part.low is None or column.min() >= part.low
        assert part.high is None or column.max() <= part.high
        assert part.kind == "REAL" or (column == column.round()).all()
    np.testing.assert_allclose(space.codes(handed), codes, rtol=1e-3, atol=1e-7)
    np.testing.assert_array_equal(messages.read_actions(pack(codes), "actions", 6, space), codes)
    np.testing.assert_array_equal(choose(space, outputs[0], None, noise[0], scale), codes[0])


@given(spaces())
def test_a_description_survives_the_wire_and_a_file(space):
    environment = described(action_parts=space.parts, action_layout=space.layout)
    assert messages.read_environment(messages.write_environment(environment)) == environment
    assert msgspec.json.decode(msgspec.json.encode(space), type=ActionSpace) == space


def test_a_server_may_send_an_infinity_for_no_bound():
    message = messages.write_environment(described(action_parts=(REAL,)))
    message.action_parts[0].high, message.features[0].low = inf, -inf
    found = messages.read_environment(message)
    assert (found.action_parts[0].high, found.features[0].low) == (None, None)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_the_ends_of_a_box_are_reached_and_not_passed(dtype):
    box = gymnasium.spaces.Box(np.array([-0.3], dtype), np.array([0.1], dtype), dtype=dtype)
    part = ActionPart("action", "REAL", low=float(box.low[0]), high=float(box.high[0]))
    space = ActionSpace((part,), ActionLayout(shape=(1,), dtype=dtype))
    ends = space.native(choose(space, np.array([[-9.0], [9.0]])))
    assert all(map(box.contains, ends))
    np.testing.assert_array_equal(ends, [box.low, box.high])


def test_outputs_that_overflowed_still_give_an_action_within_bounds():
    outputs = np.array([[0, 1, nan, nan], [0, 1, inf, inf], [0, 1, -inf, -inf]])
    assert MIXED.allows(choose(MIXED, outputs)).all()


def test_only_codes_that_the_native_type_holds_are_allowed():
    parts = ActionPart("count", "WHOLE"), ActionPart("dose", "REAL", high=0.1)
    items = ActionLayout(dtype="uint8"), ActionLayout(dtype="float32")
    space = ActionSpace(parts, ActionLayout("TUPLE", items=items))
    assert space.allows(np.array([[255, 0.1], [0, -1e38]])).all()
    assert not space.allows(np.array([[256, 0.11], [-1, -1e39], [0.5, nan], [inf, -inf]])).any()


@pytest.mark.parametrize(
    ("choices", "first", "values"),
    [
        (("up", "down"), -1, [-1, 0]),
        (("5", "2", "0.5"), 0, [5, 2, 0.5]),
        (("none", "1", "0", "all"), 0, [2, 1, 0, 3]),
        (("nan", "1_0"), 0, [0, 1]),
    ],
)
def test_a_choice_that_is_named_by_a_number_is_that_number(choices, first, values):
    space, codes = ActionSpace.of_choices(choices, first), np.arange(len(choices))
    assert space.native(codes).tolist() == values
    assert space.codes(np.array(values)).tolist() == codes.tolist()


@given(st.integers(0, 2**64 - 1), st.integers(0, 2**32))
def test_noise_is_what_the_protocol_says(seed, time):
    def uniform(index):
        z = (seed + (index + 1) * 0x9E3779B97F4A7C15) % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        return ((z ^ z >> 31) >> 11) / 2**53

    def normal(index):
        return sqrt(-2 * log(1 - uniform(index))) * cos(2 * pi * uniform(index + 2**48))

    seeds, single = np.array([seed], np.uint64), ActionSpace.of_choices(("a", "b"))
    assert draw_noise(single, seeds, time)[0, 0] == draw(seeds, time)[0] == uniform(time)
    expected = [[normal(3 * time), uniform(3 * time + 1), normal(3 * time + 2)]]
    np.testing.assert_allclose(draw_noise(MIXED, seeds, time), expected, atol=1e-12)
    np.testing.assert_allclose(draw_noise(MIXED, seed, np.array([time])), expected, atol=1e-12)


def test_drawn_actions_follow_their_distributions_and_their_masks():
    outputs = np.tile([log(0.2), log(0.8), 0.5, 100], (4000, 1))
    noise, spreads = draw_noise(MIXED, 7, np.arange(4000)), np.array([0.1, 5])
    push, gear, load = choose(MIXED, outputs, None, noise, spreads).T
    assert kstest((push - 0.5) / 0.1, "norm").pvalue > 0.01
    assert gear.mean() == pytest.approx(0.8, abs=0.02)
    assert (load.mean(), load.std()) == pytest.approx((100, 5), abs=0.3)
    assert abs(np.corrcoef([push, gear, load]) - np.eye(3)).max() < 0.05
    legal = np.tile([True, False], (4000, 1))
    assert not choose(MIXED, outputs, legal, noise, spreads)[:, 1].any()


def nested(levels):
    return {"kind": "TUPLE", "items": [nested(levels - 1)]} if levels else {}


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"action_layout": nested(9)}, "8 axes or levels"),
        ({"action_layout": {"shape": [1] * 100}}, "8 axes or levels"),
        ({"action_layout": {"shape": [2**32 - 1] * 8}}, "Make them agree"),
        ({"action_layout": {"kind": "TUPLE", "items": [{}, {"shape": [0]}]}}, "at least one"),
        ({"action_layout": {"kind": "TUPLE", "items": [{}, {"kind": "DICT"}]}}, "an item"),
        ({"action_layout": {"kind": "DICT", "items": [{}, {}]}}, "one key twice"),
        ({"action_layout": {"dtype": "object"}}, "such as float32"),
        ({"action_layout": {"dtype": "int64"}}, "int64 cannot hold push"),
        ({"action_parts": [{"name": "a", "kind": "WHOLE", "low": 1e30}]}, "cannot hold a"),
        ({"action_parts": [{"name": "a", "kind": "WHOLE", "low": 0.2, "high": 0.8}]}, "bounds"),
        ({"action_parts": [{"name": "a", "kind": "REAL", "low": nan}]}, "bounds"),
        ({"action_parts": [{"name": "a", "choices": ["up", "Up"]}]}, "a choice twice"),
        ({"action_parts": [{"name": "a", "choices": ["1", "1.0"]}]}, "a choice twice"),
        ({"action_parts": [{"name": n, "kind": "REAL"} for n in ("action", "b")]}, "is taken"),
        ({"action_parts": [{"name": "X", "kind": "REAL"}]}, "'x', which is taken"),
        ({"features": [{"name": n, "alias": "b"} for n in "xy"]}, "'b', which is taken"),
        ({"features": [{"name": "x", "alias": "a b"}]}, "called 'a b'"),
        ({"actions": ["a", "b"]}, "one choice as actions"),
        ({"legal": True}, "only choices can be illegal"),
    ],
)
def test_a_description_that_cannot_work_is_refused(fields, words):
    sound = {"features": [{"name": "x"}], "action_parts": [{"name": "push", "kind": "REAL"}]}
    message = messages.pb.Environment(name="task", horizon=1, max_batch=1, **sound | fields)
    with pytest.raises(ShailError, match=words):
        messages.read_environment(message)


def test_a_name_beats_an_alias():
    features = Feature("obs1", alias="obs0"), Feature("speed", alias="obs1")
    found = described(features=features, actions=("a", "b")).features
    assert [feature.alias for feature in found] == ["obs0", ""]
