"""A run whose action is one of a list: its results, its report, its export and its replay."""

from dataclasses import replace

import numpy as np
import pygame
import pytest
from onnxruntime import InferenceSession

import desk
import shail
from shail.export import export_onnx
from shail.policies.models import NetworkModel
from shail.runs.report import render_report
from shail.runs.report.responses import find_responses
from shail_viewer.action_bars import probabilities
from shail_viewer.playback import Playback
from shail_viewer.players import players_of
from shail_viewer.screen import Screen


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lists") / "run"
    with desk.connected("desk:ward") as sim:
        demos, how = sim.demonstrate(120, desk.triage), {"method": "il", "policy": "linear"}
        shail.train(sim, demos, expert=desk.triage, eval_episodes=30, **how).save(folder)
    return shail.load_run(folder)


def test_results_and_report_speak_of_candidates(run):
    demos, result = run.demonstrations, run.summary.results["policy"]
    chosen = run.policy.predict(demos.features, demos.legal, candidates=demos.candidates)
    assert result.train_accuracy == np.mean(chosen == demos.actions) > 0.9
    assert result.test_pairs > 250
    assert not result.recall
    wait, ward = find_responses(run.policy, run.decisions(), demos)
    assert (wait.feature.name, ward.feature.name) == ("wait", "ward")
    assert np.diff(wait.curves[:, 0]).min() >= 0 < wait.curves[-1, 0] - wait.curves[0, 0] - 0.4
    assert "ward=acute" in render_report(run)


@pytest.mark.parametrize("is_network", [False, True])
def test_onnx_chooses_as_predict_from_longer_lists_and_keeps_the_rule(run, is_network, tmp_path):
    rng = np.random.default_rng(0)
    policy = replace(run.policy, never=('ward == "day" and wait > 20 + hour',))
    if is_network:
        layers = tuple((rng.normal(size=s), rng.normal(size=s[1])) for s in ((4, 6), (6, 1)))
        policy = replace(policy, model=NetworkModel(rng.normal(size=(1, 5)), layers))
    export_onnx(policy, tmp_path / "a.onnx", precision="mixed")
    lists = np.stack([rng.uniform(0, 90, (200, 40)), rng.integers(2, size=(200, 40))], axis=-1)
    hours, legal = rng.integers(24, size=(200, 1)), np.arange(40) < rng.integers(1, 41, (200, 1))
    feeds = {"features": np.float32(hours), "candidates": np.float32(lists), "legal": legal}
    (chosen,) = InferenceSession(tmp_path / "a.onnx").run(["action"], feeds)

    allowed = legal & ~((lists[..., 1] == 0) & (lists[..., 0] > 20 + hours))
    some = allowed.any(axis=1)
    assert set(chosen[~some]) == {-1}
    assert allowed[some, chosen[some]].all()
    wanted = policy.predict(hours[some], legal[some], candidates=lists[some])
    np.testing.assert_array_equal(chosen[some], wanted)


def test_the_viewer_shows_the_list_and_the_policys_chances(run):
    playback, pictures = Playback(players_of(run)), set()
    player = playback.players.trained[0]
    for step in range(5):
        playback.seek(step)
        Screen(surface := pygame.Surface((700, 400)), playback, keys=False).draw()
        pictures.add(pygame.image.tobytes(surface.subsurface(30, 90, 300, 120), "RGB"))
        assert (
            probabilities(player, player.episodes[0], step).argmax()
            == player.episodes[0].actions[step]
        )
    assert len(pictures) == 5
