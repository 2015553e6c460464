"""Hard rules, held against Python's own reading of the same text."""

import json
import re
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import shail
from hosting import hosted
from shail.policies.feature_maps import Linear
from shail.policies.files import save_policy
from shail.policies.models import LinearModel
from shail.policies.policy import Policy
from shail.policies.rules import Rules
from shail.problem import Found
from shail_protocol.actions import ActionLayout, ActionPart, ActionSpace
from shail_protocol.environment import Feature
from shail_protocol.errors import ShailError

FEATURES = Feature("soc"), Feature("price", alias="obs1")
MOVES = ActionSpace.of_choices(("charge", "hold", "discharge"))
POWER = ActionPart("action", "REAL", low=-50, high=50)
REAL, FLOAT32 = ActionSpace((POWER,)), ActionSpace((POWER,), ActionLayout(dtype="float32"))
FEW, MANY = (ActionSpace((ActionPart("action", "WHOLE", low=-n, high=n),)) for n in (50, 10**6))

BOUNDS = [
    "action > 0.5*soc",
    "action >= 0.3*soc + 0.1",
    "action + soc > 100.1",
    "soc - action < 0",
    "-action/3 > soc",
    "price > 20 and action < -0.1",
    "abs(action) > 0.1*soc + 1",
    "action*(price - 25) > 7",
    "not -3.3 <= action <= soc/7",
    "action > 30.1 or (soc < 50 and -price >= action)",
]
MASKS = ['action == "discharge" and soc < 18', 'action == "charge" and (obs1 > 30 or soc > 90)']


def random_policy(space, never, seed=0, sample=False):
    weights = np.random.default_rng(seed).normal(size=(space.width, 3))
    spreads = np.full(len(space.numbers), 20.0)
    model = LinearModel(Linear(), weights)
    return Policy(FEATURES, space, model, sample, spreads=spreads, never=tuple(never))


def random_states(seed, count=40):
    return np.random.default_rng(seed).uniform(0.5, [100, 50], (count, 2)).round(1)


def is_broken(rules, state, action):
    names = {"soc": state[0], "price": state[1], "obs1": state[1], "action": action}
    return any(eval(rule, names) for rule in rules)


@given(
    st.lists(st.sampled_from(BOUNDS), min_size=1, max_size=3),
    st.sampled_from([REAL, FLOAT32, FEW, MANY]),
    st.integers(0, 10**6),
    st.booleans(),
)
def test_a_number_goes_to_the_nearest_value_that_no_rule_forbids(rules, space, seed, sample):
    policy, states = random_policy(space, rules, seed, sample), random_states(seed)
    wanted = replace(policy, never=()).act(states, rng=seed)
    taken, step = policy.act(states, rng=seed), 1 if space in (FEW, MANY) else 1e-4
    for state, free, action in zip(states.tolist(), wanted.tolist(), taken.tolist(), strict=True):
        assert not is_broken(rules, state, action)
        if is_broken(rules, state, free):
            assert is_broken(rules, state, action + step * np.sign(free - action))
        else:
            assert action == free


@given(st.integers(0, 10**6))
def test_a_choice_is_the_likeliest_that_no_rule_forbids(seed):
    policy, states = random_policy(MOVES, MASKS, seed, sample=True), random_states(seed)
    free = replace(policy, never=()).logits(states)
    found = policy.predict(states), policy.act(states, rng=seed), policy.predict_proba(states)
    for state, logits, greedy, drawn, chances in zip(states, free, *found, strict=True):
        allowed = [a for a, name in enumerate(policy.actions) if not is_broken(MASKS, state, name)]
        assert greedy == policy.predict(state) == max(allowed, key=logits.__getitem__)
        assert drawn in allowed
        assert chances[allowed].sum() == pytest.approx(1)


def test_a_whole_quantity_takes_rules_that_are_no_bounds():
    policy = random_policy(FEW, ["action % 6 != 0", "0 < action < 20"])
    policy = replace(policy, model=LinearModel(Linear(), np.array([[1.0, 0, 0]])))
    assert policy.predict([[soc, 0] for soc in (5, 12, 13, 27, 99)]).tolist() == [0, 0, 24, 24, 48]


def test_two_rules_may_leave_a_single_number():
    policy = random_policy(REAL, ["action + soc > 100", "action < 0"])
    assert policy.predict({"soc": 100, "price": 3}) == 0


@pytest.mark.parametrize(
    ("space", "rules", "legal"),
    [
        (MOVES, ['action != "hold" and soc < 5', 'action == "hold" and price > 6'], None),
        (MOVES, ['action != "hold" and soc < 5'], [True, False, True]),
        (REAL, ["action > soc", "action < price"], None),
        (FEW, ["action > soc", "action < price"], None),
    ],
)
def test_a_state_with_no_allowed_action_is_named_with_the_rules(space, rules, legal):
    with pytest.raises(ShailError, match=r"state \(soc=3, price=7\)") as error:
        random_policy(space, rules).predict([[50, 1], [3, 7]], legal)
    assert all(rule in str(error.value) for rule in rules)


TWO = ActionSpace((ActionPart("gear", choices=("low", "high")), ActionPart("power", "REAL")))


@pytest.mark.parametrize(
    ("space", "rule", "words"),
    [
        (REAL, "action == 3", "no bound"),
        (REAL, "1 < action < 2", "no bound"),
        (REAL, "abs(action) < 1", "no bound"),
        (REAL, "sin(action) > 0", "no bound"),
        (REAL, "action > action*soc", "no bound"),
        (REAL, "action > 1 or soc > 1", "no bound"),
        (MOVES, "soc < 18", "must name one part"),
        (TWO, 'gear == "low" and power > 3', "a rule of its own"),
        (MOVES, 'action == "sell"', "discharge"),
        (MOVES, "action == 1 and sco < 3", "soc"),
        (MOVES, "action == 1 and prev(soc) < 3", "leave out prev"),
        (MOVES, 7, "in quotes"),
    ],
)
def test_rules_that_cannot_be_kept_are_refused(space, rule, words):
    with pytest.raises(ShailError, match=words):
        Rules([rule], FEATURES, space)


def test_each_part_keeps_its_own_rules():
    policy = random_policy(TWO, ['gear == "high" and soc < 50', "abs(power) > price"], sample=True)
    actions = policy.act(states := random_states(0), rng=0)
    assert not actions["gear"][states[:, 0] < 50].any()
    assert (abs(actions["power"]) <= states[:, 1]).all()


def test_rules_are_saved_in_a_format_that_older_readers_refuse(tmp_path):
    save_policy(path := tmp_path / "policy.json", policy := random_policy(MOVES, MASKS))
    assert json.loads(path.read_text())["format_version"] == 2
    loaded, states = shail.load_policy(path), random_states(1)
    assert (loaded.predict_proba(states) == policy.predict_proba(states)).all()
    path.write_text(path.read_text().replace("soc < 18", "soc <"))
    with pytest.raises(ShailError, match="rule"):
        shail.load_policy(path)


class Tank(gymnasium.Env):
    """Draining pays. It notes every drain below 3."""

    observation_space = gymnasium.spaces.Box(-99, 99, (1,), np.float64)
    action_space = gymnasium.spaces.Discrete(2)
    breaches = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.level = float(self.np_random.integers(3, 9))
        return np.array([self.level]), {}

    def step(self, action):
        Tank.breaches += bool(action and self.level < 3)
        self.level += -1 if action else 1
        return np.array([self.level]), float(action), False, False, {}


RULE = "action == 1 and obs0 < 3"
DRAINS = shail.Demonstrations([[8], [7], [6], [5], [9], [8]], [1, 1, 1, 0, 1, 1])


@pytest.fixture(scope="module")
def tank():
    gymnasium.register("Tank-v0", Tank, max_episode_steps=12)
    with hosted("gym:Tank-v0") as sim:
        yield sim
    del gymnasium.registry["Tank-v0"]


def train(tank, demos=DRAINS, **more):
    quick = {"policy": "linear", "updates_per_step": 0, "max_steps": 400, "eval_episodes": 4}
    return shail.train(tank, demos, any_units=True, **quick | more)


@pytest.mark.parametrize("more", [{}, {"action_repeat": 2}])
def test_training_never_breaks_a_rule(tank, more):
    Tank.breaches = 0
    run = train(tank, never=RULE, **more)
    assert run.summary.simulator_steps
    assert not Tank.breaches
    assert run.policy.predict([-40]) == run.il.predict([-40]) == 0


def test_the_published_methods_break_no_rule_either(tank):
    Tank.breaches = 0
    with pytest.raises(ShailError, match="stopped by: max_steps"):
        train(tank, never=RULE, method="rl", max_steps=200)
    assert not Tank.breaches


def test_the_replay_knows_what_the_rules_forbid(tank):
    def solver(problem):
        (episode,) = problem.play(np.array([[0, 0], [0, 1.0]]), problem.fresh_seeds(1))
        assert episode.legal[:, 1].tolist() == (episode.inputs[:, 0] >= 3).tolist()
        assert not episode.legal.all()
        yield Found(problem.fits.reference_weights)

    first = train(tank, never=RULE, method=solver)
    assert train(tank, method="il", start_from=first).policy.never == (RULE,)


def test_pairs_that_break_a_rule_are_refused_or_dropped(tank):
    rule = "action == 1 and obs0 > 7"
    with pytest.raises(ShailError, match=re.escape("3 pairs: pair 0; pair 4; pair 5. Mend")):
        train(tank, never=[RULE, rule])
    run = train(tank, never=[RULE, rule], drop_forbidden=True, method="il")
    assert run.demonstrations.features.ravel().tolist() == [7, 6, 5]
    with pytest.raises(ShailError, match="no pair"):
        train(tank, never="action >= 0", drop_forbidden=True)
