"""`shail record --correct`, driven by scripted events."""

import numpy as np
import pytest

import shail
from shail.policies.demonstrated import demonstrated_inputs
from shail.policies.feature_maps import Linear
from shail.policies.history import History
from shail.policies.models import LinearModel
from shail_viewer.correcting import Correcting, CorrectionRecorder
from shail_viewer.recording_file import RecordingFile

# isort: split
import pygame


def constant(sim, outputs, history=1):
    environment = sim.environment
    space = environment.action_space
    weights = np.zeros((space.width, History(space, history).size(len(environment.features)) + 1))
    weights[:, -1], spreads = outputs, np.ones(len(space.numbers))
    model = LinearModel(Linear(), weights)
    return shail.Policy(environment.features, space, model, history=history, spreads=spreads)


@pytest.fixture
def correct(start, file):
    def begin(sim, policy, append=False, **flags):
        window = start(sim, append)
        stream, recording = (
            window.teaching.recorder._stream,
            RecordingFile(file, sim, append, False),
        )
        recorder = CorrectionRecorder(sim, stream, recording, 0, policy)
        return type(window)(Correcting.of(recorder, **flags))

    return begin


def test_only_the_persons_own_steps_are_saved(correct, driving, file, written):
    policy = constant(driving, [0, 0, 1], history=3)
    window = correct(driving, policy)
    window.tap("return")
    window.tick(4)
    assert "POLICY" in written
    window.tap("left")
    window.tick(2)
    assert "YOU" in written
    window.tap("return")
    window.tick(3)
    window.tap("left")
    window.tick()
    recorder = window.teaching.recorder
    recorder.save()

    assert window.taken == [2, 2, 2, 2, 0, 1, 2, 2, 2, 0]
    saved, states = shail.load_demonstrations(file, driving), recorder.episode.columns["features"]
    assert (saved.actions.tolist(), saved.episodes.tolist()) == ([0, 1, 0], [0, 0, 1])
    assert saved.in_excerpt.all()
    seen = policy.inputs(np.array(states[:10], float), np.array(window.taken), np.arange(10) == 0)
    inputs = demonstrated_inputs(saved, policy.encoding, policy.memory)
    assert np.array_equal(inputs, seen[[4, 5, 9]])


def test_rewinding_returns_to_an_earlier_state_and_undoes_own_steps(correct, driving, file):
    window = correct(driving, constant(driving, [0, 1, 0]), speed=2)
    recorder = window.teaching.recorder
    window.tap("return")
    window.tick(3)
    window.tap("left")
    window.tick(6)
    states = list(recorder.episode.columns["features"])
    window.tap("backspace")
    window.advance(1)
    assert np.array_equal(recorder.episode.columns["features"], states[:6])
    assert shail.load_demonstrations(file, driving).actions.tolist() == [0, 1]

    window.tap("backspace")
    assert not file.exists()
    window.tap("right")
    window.tick()
    recorder.save()
    saved = shail.load_demonstrations(file, driving)
    assert (saved.actions.tolist(), saved.features.tolist()) == ([2], [states[1].tolist()])

    more = correct(driving, constant(driving, [0, 1, 0]), append=True)
    more.tap("left")
    more.tick()
    more.teaching.recorder.save()
    assert shail.load_demonstrations(file, driving).in_excerpt.tolist() == [True, True]


def test_a_simulator_that_does_not_repeat_itself_loses_nothing(correct, boat, file, written):
    window = correct(boat, constant(boat, [0, 0, 1, 1, 0, 0.5, 7]), speed=1)
    recorder = window.teaching.recorder
    window.tap("left")
    window.tick(5)
    recorder.seeds = recorder.seeds + np.uint64(99)
    window.tap("backspace")
    recorder.save()
    assert len(shail.load_demonstrations(file, boat)) == 3
    assert any("cannot rewind" in words for words in written)


def test_turn_by_turn_the_controls_start_from_the_policys_setting(correct, boat, file):
    window = correct(boat, constant(boat, [0, 0, 1, 1, 0, 0.5, 7]), turns=True)
    window.tap("return")
    assert window.tick(2) == [0.5, 7, 2, 0]
    slider = window.screen.controls.sliders()[0][1]
    window.send(pygame.MOUSEBUTTONDOWN, button=1, pos=window.screen.canvas.pixels(slider).topleft)
    window.tick(3)
    window.tap("return", "delete")
    window.tick()
    assert window.taken[2:] == [[pytest.approx(-2, abs=0.1), 7, 2, 0], [0.5, 7, 2, 0]]
    window.teaching.recorder.save()
    assert shail.load_demonstrations(file, boat).actions[:, 1:].tolist() == [[7, 7, 0]]


def test_corrections_do_not_join_a_file_of_whole_episodes(correct, driving, file):
    driving.demonstrate(3).save(file, driving.environment)
    with pytest.raises(shail.ShailError, match="holds no corrections"):
        correct(driving, constant(driving, [0, 1, 0]), append=True)
