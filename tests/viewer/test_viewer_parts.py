"""Replays of actions of many parts, of networks and of history."""

from dataclasses import replace

import numpy as np
import pytest

import shail
from shail.policies.models import NetworkModel
from shail_viewer.action_bars import draw_action, probabilities
from shail_viewer.canvas import INK, Canvas
from shail_viewer.films import Film, save_film
from shail_viewer.playback import Playback
from shail_viewer.players import load_players, players_of

# isort: split
import pygame  # After the viewer, which silences its banner.

AREA = pygame.FRect(0, 0, 960, 600)


def helmsman(features, legal):
    heading = features[:, 0]
    gear, horn = 5 + np.digitize(heading, [-0.3, 0.3]), heading > 0
    return np.column_stack([np.clip(-3 * heading, -2, 2), np.full(len(heading), 4), gear, horn])


@pytest.fixture(scope="module")
def boat_run(boat_address):
    with shail.connect("gym:Boat-v0", boat_address, horizon=12) as sim:
        flags = {"method": "il", "policy": "linear", "history": 3, "eval_episodes": 2}
        return shail.train(sim, sim.demonstrate(120, helmsman), expert=helmsman, **flags)


def test_a_run_of_parts_is_drawn_from_its_folder_by_name(boat_run, tmp_path, written):
    boat_run.save(tmp_path / "run")
    save_film(Film(Playback(load_players([tmp_path / "run"])), (960, 600), 5), tmp_path / "a.png")
    assert {"heading", "echo0", "rudder", "throttle", "gear", "horn", "step"} <= set(written)


@pytest.mark.parametrize("repeat", [1, 2])
def test_probabilities_are_those_of_a_deployed_network_with_history(boat_run, repeat):
    player, rng = players_of(boat_run).all[-1], np.random.default_rng(0)
    outputs, inputs = player.policy.weights.shape
    sizes = (inputs - 1, 4), (4, outputs)
    layers = tuple((rng.normal(size=size) / 3, rng.normal(size=size[1])) for size in sizes)
    network = NetworkModel(player.policy.weights / 10, layers)
    policy, episode = replace(player.policy, model=network, repeat=repeat), player.episodes[0]
    space, expected, actions = policy.action_space, [], []
    for state in episode.columns["features"][:-1:repeat]:
        expected += repeat * [policy.predict_proba(state)]
        actions += repeat * [space.codes(space.native_layout.flatten(policy.predict(state), 1))[0]]
    player, episode = replace(player, policy=policy), replace(episode, actions=np.array(actions))
    shown = [probabilities(player, episode, step) for step in range(len(episode))]
    np.testing.assert_allclose(shown, expected, atol=1e-6)


def test_a_number_is_marked_at_its_share_of_its_bounds(boat_run, written):
    expert = players_of(boat_run).all[0]
    episode = replace(expert.episodes[0], actions=np.array([[r, 4, 0, 0] for r in (-2, 1, 2)]))
    marks = []
    for step in range(3):
        canvas = Canvas(pygame.Surface(AREA.size))
        draw_action(canvas, AREA, expert, episode, step)
        top_row = pygame.surfarray.array3d(canvas.surface)[100:915, 263]
        marks.append(np.flatnonzero((top_row == INK).all(axis=1)).mean())
    assert (marks[1] - marks[0]) / (marks[2] - marks[0]) == pytest.approx(0.75, abs=0.01)
    assert written[:4] == ["rudder", "−2", "−2", "2"]


def test_all_players_have_the_same_axes(boat_run, written):
    players, ticks = players_of(boat_run).all, []
    for player in players:
        written.clear()
        canvas = Canvas(pygame.Surface(AREA.size))
        player.scene.draw(canvas, AREA, player.episodes[0], 0, player.colour)
        ticks.append(sorted(written))
    headings = [player.episodes[0].columns["features"][:, 0] for player in players]
    assert np.ptp(headings[0]) != np.ptp(headings[1])
    assert ticks[0] == ticks[1]
    extremes = np.min(headings), np.max(headings)
    assert {f"{value:.3g}".replace("-", "−") for value in extremes} <= set(ticks[0])
