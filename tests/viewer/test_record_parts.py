"""Recording actions of many parts with keys, the mouse and a gamepad."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import shail
from shail_protocol.actions import ActionPart
from shail_protocol.environment import Environment, Feature
from shail_viewer import recorder
from shail_viewer.bindings import make_controls

# isort: split
import pygame  # After the viewer, which silences its banner.

RUDDER, THROTTLE, GEAR, HORN = range(4)


def environment_of(*parts):
    return Environment(
        "mine", features=(Feature("state"),), horizon=9, max_batch=1, action_parts=parts
    )


def pixel(app, point):
    return tuple(side * app.screen.canvas.zoom for side in point)


def test_the_file_holds_the_values_that_the_simulator_received(start, boat, file, tmp_path):
    for append in False, True:
        app = start(boat, append=append)
        app.hold("right")
        app.tick()
        app.tap("right", "up", "up", "7", "space")
        app.tick()
        app.tick()
        app.tap("left", "down", "6")
        app.tick()
        app.teaching.recorder.save()
    demos = shail.load_demonstrations(file, boat)
    expected = [[2, 0, 5, 0], [2, 2, 7, 1], [0, 2, 7, 0], [-2, 1, 6, 0]]
    assert demos.actions.tolist() == 2 * expected
    assert demos.features[1:4, 1:].tolist() == expected[:3]
    assert demos.episodes.tolist() == [0] * 4 + [1] * 4
    demos.save(tmp_path / "saved.csv", boat.environment)
    assert file.read_text() == (tmp_path / "saved.csv").read_text()


def test_turn_by_turn_the_action_is_set_and_enter_takes_it(start, boat):
    app = start(boat, turns=True)
    app.tap("left", "left", "left", "up", "6", "space")
    app.advance(1)
    assert app.taken == []
    app.tap("return", "return", "space", "right", "return")
    assert app.taken == [[-0.6, 1, 1, 1], [-0.6, 1, 1, 1], [-0.4, 1, 1, 0]]
    app.tap("backspace", "return")
    assert app.taken == [[0, 0, 0, 0]]


def test_a_held_key_sweeps_a_number_that_stays(start, boat):
    app = start(boat, speed=10)
    app.hold("up")
    assert app.tick(2)[THROTTLE] == 1
    assert 4 < app.tick(10)[THROTTLE] < 8
    assert app.tick(20)[THROTTLE] == 10


def test_flags_name_parts(start, boat):
    flags = {"keys": "rudder=d/a,gear=q//w,horn=h", "ranges": "rudder=-1:0.5"}
    app = start(boat, idle="throttle=4,gear=6,horn=last", **flags)
    app.tap("a", "right", "w", "h")
    assert app.tick() == [0.5, 10, 2, 1]
    assert app.tick() == [0, 4, 1, 1]
    app.hold("h")
    assert app.tick(2)[HORN] == 0


@pytest.mark.parametrize("flags", [{"turns": True}, {"idle": "horn=last"}])
def test_a_button_that_was_left_on_goes_off_where_it_is_illegal(start, boat, flags):
    app = start(boat, **flags)
    app.tap("space")
    assert app.teaching.codes()[HORN] == 1
    app.teaching.recorder.allows = lambda part, code: (part, code) != (HORN, 1)
    assert app.teaching.codes() == [0, 0, 0, 0]


def test_the_mouse_steers_over_the_scene_and_drags_sliders(start, boat):
    app = start(boat)
    app.tap()
    stage = app.screen.stage
    app.send(pygame.MOUSEBUTTONDOWN, button=1, pos=pixel(app, stage.center))
    assert app.tick()[:2] == [0, 5]
    app.send(pygame.MOUSEMOTION, pos=pixel(app, (stage.centerx + 0.1 * stage.w, -50)))
    assert app.tick(2)[:2] == [0.5, 10]
    app.send(pygame.MOUSEBUTTONUP, button=1, pos=(0, 0))
    app.send(pygame.MOUSEMOTION, pos=(0, 0))
    assert app.tick()[:2] == [0, 10]
    _, slider = app.screen.controls.sliders()[THROTTLE]
    at = slider.x + 0.3 * slider.w, slider.centery
    app.send(pygame.MOUSEBUTTONDOWN, button=1, pos=pixel(app, at))
    assert app.tick()[:2] == [0, 3]


@pytest.mark.parametrize(
    ("keys", "axis", "sign"),
    [
        (None, pygame.CONTROLLER_AXIS_LEFTX, 1),
        ("rudder=right/left", pygame.CONTROLLER_AXIS_LEFTX, -1),
        ("rudder=down/up", pygame.CONTROLLER_AXIS_LEFTY, -1),  # SDL counts downwards.
    ],
)
def test_a_gamepads_stick_goes_as_the_arrow_keys_do(start, boat, keys, axis, sign):
    app = start(boat, keys=keys)
    app.send(pygame.CONTROLLERBUTTONDOWN, button=pygame.CONTROLLER_BUTTON_START)
    for tilt, rudder in (-32768, -2), (2000, 0), (0.56 * 32767, 1):
        app.send(pygame.CONTROLLERAXISMOTION, axis=axis, value=tilt)
        assert app.tick()[RUDDER] == sign * rudder
    app.send(pygame.CONTROLLERBUTTONDOWN, button=pygame.CONTROLLER_BUTTON_Y)
    assert app.tick(2)[HORN] == 1
    app.send(pygame.CONTROLLERBUTTONUP, button=pygame.CONTROLLER_BUTTON_Y)
    assert app.tick()[HORN] == 0
    app.send(pygame.CONTROLLERDEVICEREMOVED, instance_id=0)
    assert app.teaching.paused
    assert app.teaching.codes()[RUDDER] == 0


def test_a_safety_limit_is_not_shown_as_a_length(start, boat, driving, written):
    start(boat).tap()
    assert {"heading", "rudder", "←", "Space", "step 0   15 steps a second"} <= set(written)
    start(driving).tap()
    assert "step 0 of at most 200   5 steps a second" in written


def test_an_episode_with_no_end_is_saved_on_the_way(start, boat, file, monkeypatch):
    monkeypatch.setattr(recorder, "SAVE_STEPS", 4)
    app = start(boat)
    app.hold("left")
    app.tick(11)
    assert shail.load_demonstrations(file, boat).actions.tolist() == 8 * [[-2, 0, 5, 0]]
    app.tap("backspace")
    assert not file.exists()


def test_the_arrows_and_the_mouse_go_to_numbers_that_spring_back(start):
    load, x, y = (ActionPart(n, "REAL", low=-(n != "load"), high=1) for n in ("load", "x", "y"))
    controls = make_controls(environment_of(load, x, y), None, None, None)
    found = [("/".join(map(pygame.key.name, c.keys)), c.axis, c.idle) for c in controls]
    assert found == [("a/d", 2, None), ("left/right", 0, 0), ("down/up", 1, 0)]


def test_a_choice_named_by_a_number_is_that_number(start):
    crews = ActionPart("crews", choices=("2", "1", "0.5"))
    rate = ActionPart("rate", "REAL")
    for idle, code in ("1", 1), ("2.0", 0), (".5", 2):
        assert (
            make_controls(environment_of(crews, rate), None, f"crews={idle}", None)[0].idle == code
        )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"keys": "ruder=a/d"}, "Did you mean 'rudder'"),
        ({"keys": "rudder=a"}, "2 keys with / between them, for lower, higher"),
        ({"keys": "rudder=a/d,horn=a"}, "both rudder lower and horn 1"),
        ({"idle": "0"}, "1 values for the 4 parts"),
        ({"idle": "rudder=3"}, "a number from -2 to 2"),
        ({"idle": "rudder=nan"}, "a number from -2 to 2"),
        ({"idle": "throttle=1.5"}, "a whole number from 0 to 10"),
        ({"idle": "gear=1"}, "gear '1'"),
        ({"ranges": "rudder=-5:5"}, "a number from -2 to 2"),
        ({"ranges": "rudder=1:0"}, "LOW:HIGH"),
        ({"ranges": "gear=5:6"}, "gear is a choice"),
    ],
)
def test_bad_flags_are_explained(start, boat, flags, message):
    with pytest.raises(shail.ShailError, match=message):
        start(boat, **flags)


ENDS = st.none() | st.floats(-1e6, 1e6, width=32)


@st.composite
def parts(draw):
    found = []
    for at in range(draw(st.integers(1, 12))):
        kind, low, span = draw(st.sampled_from(["CHOICE", "WHOLE", "REAL"])), draw(ENDS), draw(ENDS)
        high = None if span is None else (low or 0) + abs(span) + (kind == "WHOLE")
        names = draw(st.sampled_from([("0", "1"), ("left", "right"), ("a", "slow", "7")]))
        fields = {"choices": names} if kind == "CHOICE" else {"low": low, "high": high}
        found.append(ActionPart(f"part{at}", kind, **fields))
    return found


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=40)
@given(parts(), st.integers(0, 2**32))
def test_default_controls_give_only_sound_actions(start, parts, seed):
    environment, rng = environment_of(*parts), np.random.default_rng(seed)
    controls = make_controls(environment, None, None, None)
    assert all(control.keys for control in controls[:3])
    for _ in range(10):
        for control in controls:
            if control.keys:
                (control.press if rng.random() < 0.5 else control.release)(
                    rng.choice([*control.keys])
                )
            if not control.part.choices:
                control.stick = rng.uniform(-1, 1)
                control.point(rng.choice([None, None, 0, 1, rng.random()]))
                control.advance(rng.random())
        for turns in False, True:
            codes = np.array([[control.wishes(turns)[0] for control in controls]], float)
            assert environment.action_space.allows(codes).all()
