"""Actions of every kind, from Python and in files."""

from types import SimpleNamespace

import numpy as np
import pytest
from test_readers import simulator

from shail import Demonstrations, ShailError, load_demonstrations
from shail.data.timing import retimed
from shail_protocol.actions import ActionLayout, ActionPart
from shail_protocol.environment import Environment, Feature


def with_parts(*parts, layout=None, legal=False):
    fields = {"action_parts": parts, "action_layout": layout, "horizon": 9, "max_batch": 1}
    return SimpleNamespace(
        environment=Environment("rig", features=(Feature("x"),), legal=legal, **fields)
    )


def real(name, bound=1.0):
    return ActionPart(name, "REAL", low=-bound, high=bound)


DOSES = simulator("x", actions=("2", "0.5", "0.1"))
TORQUE = with_parts(real("action", 0.4), layout=ActionLayout(shape=(1,), dtype="float32"))
STICK = with_parts(real("action0"), real("action1"), layout=ActionLayout(shape=(2,)))
CAR_PARTS = (
    *(real("steer0"), real("steer1")),
    ActionPart("gear", choices=("low", "high"), first=1),
    ActionPart("horn", "WHOLE", low=0, high=9),
)
CAR_ITEMS = (
    ActionLayout(key="steer", shape=(2,)),
    ActionLayout(key="gear", dtype="int64"),
    ActionLayout(key="horn", dtype="int64"),
)
CAR = with_parts(*CAR_PARTS, layout=ActionLayout("DICT", items=CAR_ITEMS), legal=True)
CAR_TUPLE = with_parts(*CAR_PARTS, layout=ActionLayout("TUPLE", items=CAR_ITEMS))
CAR_VALUES, CAR_CODES = [[0.5, -1, 2, 0], [0, 0.25, 1, 7]], [[0.5, -1, 1, 0], [0, 0.25, 0, 7]]


def random_codes(space, count):
    rng, (low, high) = np.random.default_rng(count), space.bounds
    codes = rng.uniform(low, high, (count, len(low)))
    codes = np.where(space.is_whole, codes.round(), codes)
    return codes[:, 0].astype(int) if space.is_single_choice else codes


@pytest.mark.parametrize("count", [1, 2, 3, 4])
@pytest.mark.parametrize("sim", [DOSES, TORQUE, STICK, CAR, CAR_TUPLE])
def test_native_actions_one_by_one_or_batched_survive_a_file(tmp_path, sim, count):
    space, states = sim.environment.action_space, np.arange(count)
    codes = random_codes(space, count)
    for actions in space.values(codes), space.native(codes), list(map(space.native, codes)):
        demos = Demonstrations(states, actions, sim=sim)
        np.testing.assert_allclose(demos.codes(space), codes, rtol=1e-6, strict=True)
        demos.save(tmp_path / "a.csv", sim.environment, force=True)
        loaded = load_demonstrations(tmp_path / "a.csv", sim)
        np.testing.assert_array_equal(loaded.actions, demos.actions, strict=True)


@pytest.mark.parametrize("actions", [[0.25, 0], [[0.25], [0]]])
def test_a_lone_number_needs_no_simulator_in_either_shape(actions):
    demos = Demonstrations([1, 2], actions)
    both = demos.extended(Demonstrations([3], [0.125], sim=TORQUE))
    assert both.codes(TORQUE.environment.action_space).tolist() == [[0.25], [0], [0.125]]


def test_an_action_that_is_a_number_is_that_number():
    crews = simulator("calls", actions=("1", "2", "3"))
    demos = Demonstrations([1, 9], [1, 2], sim=crews)
    assert demos.codes(crews.environment.action_space).tolist() == [0, 1]
    with pytest.raises(ShailError, match=r"pair 0: '0' is not an action.* from 1 to 3"):
        Demonstrations([1], [0], sim=crews)
    logged = Demonstrations([1, 2], np.float32([0.1, 2]), sim=DOSES)
    assert logged.actions.tolist() == [0.1, 2]


def test_only_the_rounding_of_float32_may_pass_a_bound():
    assert Demonstrations([1], np.float32([0.4]), sim=TORQUE).actions.tolist() == [[0.4]]
    with pytest.raises(ShailError, match=r"pair 0: action is 0\.400001.* from -0\.4 to 0\.4"):
        Demonstrations([1], [0.400001], sim=TORQUE)


@pytest.mark.parametrize(
    ("sim", "text", "values"),
    [
        (TORQUE, "x,action\n1,0.25", [0.25]),
        (TORQUE, "x,action_0\n1,0.25", [0.25]),
        (STICK, "Action 1;x;Action 0\n0,5;1;-1", [-1, 0.5]),
        (STICK, "1,-1,0.5", [-1, 0.5]),
        (CAR, "horn,gear,x,steer1,steer0\n0,High,1,-1,0.5", CAR_VALUES[0]),
        (CAR, "x,action0,action1,action2,action3\n1,0.5,-1,2,0", CAR_VALUES[0]),
    ],
)
def test_the_columns_of_parts(tmp_path, sim, text, values):
    (tmp_path / "a.csv").write_text(text)
    assert load_demonstrations(tmp_path / "a.csv", sim).actions.tolist() == [values]


@pytest.mark.parametrize(
    ("sim", "text", "message"),
    [
        (STICK, "x,action0,action1\n1,0,0\n1,0,-1.01", r"row 3, column action1: .* from -1 to 1"),
        (STICK, "x,action0,action1\n1,nan,0", "1 in column action0"),
        (STICK, "x,action0,action1\n1,0,0\n1,0", "row 3 ends in column 2"),
        (STICK, "x,action\n1,0", "no action0 column"),
        (STICK, "x,action0,action1,action2\n1,0,0,0", "3 parts of an action, and rig has 2"),
        (TORQUE, "x,action0,action1\n1,0,0", "2 parts of an action, and rig has 1"),
        (CAR, "x,steer0,steer1,gear,horn\n1,0,0,1,2.5", "row 2, column horn: .* whole number"),
        (CAR, 'x,steer0,steer1,gear,horn\n1,0,0,1,"1,200"', "'1,200' in row 2, so it is unclear"),
        (CAR, "x,steer0,steer1,gear,horn\n1,0,0,0,2", "row 2, column gear: '0' is not a choice"),
    ],
)
def test_a_bad_action_is_refused_with_its_place(tmp_path, sim, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(ShailError, match=rf"a\.csv.*{message}"):
        load_demonstrations(tmp_path / "a.csv", sim)


def test_retiming_keeps_a_brief_press_of_any_part():
    actions = np.zeros((6, 2))
    actions[4] = 0.5, -1
    found = retimed(Demonstrations(np.arange(6), actions), 0, 3, STICK.environment.action_space)
    assert found.actions.tolist() == [[0, 0], [0.5, -1]]
