"""Every export of a tree, run by something else than shail, against `predict` on unseen states."""

import re
import sqlite3
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnxruntime import InferenceSession

from shail import Policy, ShailError, load_policy
from shail.export import export_text
from shail.policies.onnx_model import onnx_model
from shail.policies.texts.branches import Reading
from shail.policies.texts.plain import as_plain_text
from shail.policies.texts.python import as_python
from shail.policies.texts.sql import as_sql
from shail.policies.tree import Leaf, Split, TreeModel
from shail_protocol.actions import ActionPart, ActionSpace
from shail_protocol.environment import Feature

ZONES = ("north", "x'); DROP TABLE states; --", '"""\nraise SystemExit # {x}\\')
FEATURES = (
    Feature("soc"),
    Feature("order"),  # A word of SQL.
    Feature("zone", "CATEGORICAL", categories=ZONES),
    Feature("floor", "CATEGORICAL", categories=("-1", "4")),
)
MODE = ActionPart("mode", choices=("hold", "it's", "a\nb"))
VANS = ActionPart("vans", choices=("3", "1", "20"))
BOXES = ActionPart("boxes", "WHOLE", low=-3, high=30)
MANY = ActionPart("many", "WHOLE", low=0)
DOSE = ActionPart("dose", "REAL", low=-5, high=9)
RULES = {
    MODE: ['mode == "hold" and soc < 2', 'mode != "hold" and zone == "north"'],
    VANS: [
        "vans > 3 + soc",
        "not (vans < 10 or floor == 4)",
        "(vans == 1) & (order // 2 % 3 == 1)",
    ],
    BOXES: ["boxes % 4 == zone", "2 < boxes < max(soc, order) * 2", "boxes > 20 - (soc > 1) * 9"],
    MANY: ["many >= 3 + abs(soc) / 2", "order > 5 and many < sqrt(order)"],
    DOSE: ["dose > 0.5*soc + 1", "abs(dose - order) >= 6", "-dose > exp(tanh(soc)) + cos(order)"],
}


def grown(rng, space, depth):
    if not depth or rng.random() < 0.15:
        return Leaf(np.append(rng.normal(size=space.logits), rng.normal(3, 6, len(space.numbers))))
    column = int(rng.integers(7))
    threshold = 0.0 if column > 1 else round(rng.uniform(-3, 8), int(rng.integers(2)))
    return Split(column, threshold, grown(rng, space, depth - 1), grown(rng, space, depth - 1))


@st.composite
def trees(draw):
    parts = draw(st.lists(st.sampled_from(list(RULES)), min_size=1, max_size=3, unique=True))
    space, rng = ActionSpace(tuple(parts)), np.random.default_rng(draw(st.integers(0, 10**6)))
    never = tuple(rule for part in parts for rule in RULES[part] if rng.random() < 0.6)
    model, masked = TreeModel(grown(rng, space, 4)), space.logits > 0 and draw(st.booleans())
    return Policy(FEATURES, space, model, masked=masked, spreads=space.numbers * 1.0, never=never)


def cases(policy, count=40):
    """States by name, legal flags, and `predict`'s action by name, or None where it refuses."""
    rng, space = np.random.default_rng(0), policy.action_space
    for _ in range(count):
        state = {"soc": rng.integers(-40, 90).item() / 10, "order": rng.integers(-4, 9).item()}
        state |= {"zone": ZONES[rng.integers(3)], "floor": [-1, 4][rng.integers(2)]}
        legal = rng.random(space.logits) < 0.8 if policy.masked else None
        try:
            values = space.native_layout.flatten(policy.predict(state, legal), 1)[0].tolist()
        except ShailError:
            yield state, legal, None
            continue
        named = zip(space.parts, values, strict=True)
        yield state, legal, [p.choices[int(v)] if p is MODE else v for p, v in named]


@settings(max_examples=20)
@given(trees())
def test_python_acts_as_the_policy(policy):
    module, space = {}, policy.action_space
    exec(as_python(Reading(policy)), module)
    for state, flags, wanted in cases(policy):
        arguments = [state]
        if policy.masked:
            legal = {
                part.name: np.array(MODE.choices if part is MODE else part.values)[flags[span]]
                for part, span in ((space.parts[at], span) for at, span in space.choices.items())
            }
            arguments += [legal] if len(space.parts) > 1 else legal.values()
        if wanted is None:
            with pytest.raises(ValueError, match="No action is allowed"):
                module["decide"](*arguments)
        else:
            found = module["decide"](*arguments)
            assert (list(found.values()) if len(wanted) > 1 else [found]) == pytest.approx(wanted)


@settings(max_examples=20)
@given(trees())
def test_sql_acts_as_the_policy(policy):
    space, table = policy.action_space, list(cases(policy))
    columns = [f'"{feature.name}"' for feature in FEATURES]
    for part in space.parts * policy.masked:
        columns += [
            f"legal_{part.name + '_' if len(space.parts) > 1 else ''}{v}" for v in part.values
        ]
    rows = [
        [*state.values(), *(legal.tolist() if policy.masked else ())] for state, legal, _ in table
    ]
    rows += [[None, *rows[0][1:]], [*rows[0][:2], "west", *rows[0][3:]]]
    database = sqlite3.connect(":memory:")
    database.execute(f"CREATE TABLE states ({', '.join(columns)})")
    database.executemany(f"INSERT INTO states VALUES ({', '.join('?' * len(columns))})", rows)
    database.row_factory = sqlite3.Row
    found = database.execute(as_sql(Reading(policy))).fetchall()
    database.close()
    for row, wanted in zip(found, [*(case[2] for case in table), None, None], strict=True):
        action = [row[f"policy_{name}"] for name in space.names]
        assert None in action if wanted is None else action == pytest.approx(wanted)


@settings(max_examples=20)
@given(trees(), st.sampled_from(["float32", "float64"]))
def test_onnx_acts_as_the_policy_and_breaks_no_rule(policy, dtype):
    rng, space = np.random.default_rng(0), policy.action_space
    session = InferenceSession(onnx_model(policy, False, dtype, "float64").SerializeToString())
    features = np.column_stack(
        [rng.normal(2, 5, (60, 2)), rng.integers(3, size=60), np.full(60, 4)]
    )
    features[0, 1], features = np.nan, features.astype(dtype)
    actions = session.run(["action"], {"features": features})[0].reshape(60, -1).astype(float)
    unmasked = replace(policy, masked=False)
    for state, action in zip(features.astype(float), actions, strict=True):
        try:
            wanted = space.native_layout.flatten(unmasked.predict(state), 1)
        except ShailError:
            assert not space.allows(
                np.array([[p.codes(action[at]) for at, p in enumerate(space.parts)]])
            ).any()
            continue
        np.testing.assert_allclose(action, wanted[0], rtol=1e-6, atol=1e-9)
        assert not policy.rules.broken(state[None], space.codes(action[None])).any()


def test_plain_text_followed_by_the_letter_acts_as_the_policy():
    space = ActionSpace((ActionPart("mode", choices=("hold", "buy", "sell")),))
    model = TreeModel(grown(np.random.default_rng(1), space, 5))
    policy = Policy(FEATURES, space, model, never=('mode == "sell" and soc < 2',))
    text = as_plain_text(Reading(policy))
    assert 'Hard rule: never mode == "sell" and soc < 2' in text
    quoted = {'"' + zone.replace('"', '""').replace("\n", "?") + '"': zone for zone in ZONES[1:]}

    def holds(words, state):
        for shown, zone in quoted.items():
            words = words.replace(shown, f"ZONES[{ZONES.index(zone)}]")
        code = words.replace("≤", "<=").replace(" is not ", " != ").replace(" is ", " == ")
        return eval(code, {"north": "north", "ZONES": ZONES} | state)

    listed = re.findall(r"\d+\. If (.*):\n +(.*)", text)
    assert len(listed) == len(model.leaves) > 10
    for state, _, wanted in cases(policy, 100):
        (outcome,) = (outcome for condition, outcome in listed if holds(condition, state))
        options = (option.partition(", unless ") for option in outcome.split("; otherwise "))
        taken = next(name for name, _, unless in options if not (unless and holds(unless, state)))
        assert taken == space.parts[0].choices[int(wanted[0])]


def test_what_cannot_be_text_is_refused(tmp_path):
    linear = load_policy(Path(__file__).parents[2] / "samples/v1/run")
    with pytest.raises(ShailError, match="--policy tree"):
        export_text(linear, tmp_path / "rule.sql")
    space = ActionSpace((MODE,))
    remembering = Policy(FEATURES, space, TreeModel(Leaf(np.zeros(3))), history=2)
    with pytest.raises(ShailError, match="remembers"):
        export_text(remembering, tmp_path / "rule.py")
    assert not list(tmp_path.iterdir())
