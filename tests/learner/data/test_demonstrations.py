"""Pairs from Python, and the flags of `shail train` that take pairs."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from test_readers import ZONES

import shail
from shail import Demonstrations, ShailError


def of(*episodes, expert=None):
    """Each episode is a list of numbers, which are its one feature."""
    states = np.concatenate(episodes)
    numbers = np.repeat(np.arange(len(episodes)), list(map(len, episodes)))
    return Demonstrations(states, np.zeros(len(states)), numbers, expert=expert)


def episodes_of(demos):
    return [demos.features[demos.episodes == n, 0].tolist() for n in np.unique(demos.episodes)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([], []), "no steps"),
        (([[1], [np.nan]], [0, 0]), r"features\[1, 0\] is nan"),
        (([[1], [2]], [0, np.nan]), r"actions\[1\] is nan"),
        (([[1], [2], [3]], [0, 0]), r"features has shape \(3, 1\)"),
        (([[1], [2, 3]], [0, 0]), "differ in length"),
        (([[1], [2]], [0, 0], [0]), "episodes has shape"),
        (([["north", 1]], [0]), "pass sim="),
    ],
)
def test_bad_arrays_are_refused(arguments, message):
    with pytest.raises(ShailError, match=message):
        Demonstrations(*arguments)


def test_names_are_taken_with_a_simulator():
    demos = Demonstrations([["south", 2.5], [0, 1]], ["right", 1], ["mon", "tue"], sim=ZONES)
    assert demos.features.tolist() == [[1, 2.5], [0, 1]]
    assert (demos.actions.tolist(), demos.episodes.tolist()) == ([2, 1], [0, 1])
    with pytest.raises(ShailError, match=r"pair 0, feature zone: .*'west'"):
        Demonstrations([["west", 2.5]], [0], sim=ZONES)
    with pytest.raises(ShailError, match=r"pair 1: Unknown category of zone '2'"):
        Demonstrations([[0, 0], [2, 0]], [0, 0]).require_fit(ZONES.environment)


@pytest.mark.parametrize(
    ("earlier", "more", "both"),
    [
        ([[1, 2]], [[3]], [[1, 2], [3]]),
        ([[1, 2], [3]], [[1, 2], [3, 4], [5]], [[1, 2], [3, 4], [5]]),
        ([[1, 2], [3, 4]], [[1, 2], [3]], [[1, 2], [3, 4]]),
        ([[1], [7]], [[1, 2]], [[1, 2], [7]]),
        ([[1, 2]], [[1, 3]], [[1, 2], [1, 3]]),
        ([[1, 2]], [[1, 2], [1, 2]], [[1, 2], [1, 2]]),
        ([[1], [1, 2]], [[1, 3], [1, 2]], [[1, 3], [1, 2]]),
        ([[0.0]], [[-0.0, 1]], [[0, 1]]),
    ],
)
def test_extending_counts_each_pair_once(earlier, more, both):
    assert episodes_of(of(*earlier).extended(of(*more))) == both


@given(st.lists(st.lists(st.integers(0, 1), min_size=1, max_size=4), min_size=1), st.data())
def test_a_set_and_its_beginning_make_that_set(episodes, data):
    whole = of(*episodes)
    part = whole[: data.draw(st.integers(1, len(whole)))]
    for both in part.extended(whole), whole.extended(part):
        assert sorted(episodes_of(both)) == sorted(episodes)


@given(st.lists(st.integers(1, 4), min_size=1, max_size=4), st.data())
def test_a_corrected_label_replaces_the_old_one(lengths, data):
    episodes = np.repeat(np.arange(len(lengths)), lengths)
    states, labels = np.arange(len(episodes)), st.lists(st.integers(0, 1), min_size=16)
    old, new = (Demonstrations(states, data.draw(labels)[: len(states)], episodes) for _ in "ab")
    cut = data.draw(st.integers(1, len(states)))
    both = old.extended(new[:cut])
    assert both.actions.tolist() == [*new.actions[:cut], *old.actions[cut:]]
    assert episodes_of(both) == episodes_of(old)
    assert old[:cut].extended(new).actions.tolist() == new.actions.tolist()


@pytest.mark.parametrize(
    ("more", "both", "actions"),
    [
        ([2.5], [[1.5, 2.5, 3.5, 4.5]], [0, 1, 0, 0]),
        ([1.5, 3.5, 4.5, 5.5], [[1.5, 2.5, 3.5, 4.5], [5.5]], [1, 0, 1, 1, 1]),
        ([1.5, 7.5, 8.5], [[1.5, 2.5, 3.5, 4.5], [1.5, 7.5, 8.5]], [0, 0, 0, 0, 1, 1, 1]),
    ],
    ids=["an excerpt", "an edited copy", "another episode from the same start"],
)
def test_steps_are_recognised_anywhere_in_an_episode(more, both, actions):
    found = of([1.5, 2.5, 3.5, 4.5]).extended(Demonstrations(more, np.ones(len(more))))
    assert (episodes_of(found), found.actions.tolist()) == (both, actions)


def test_named_columns_are_never_taken_in_another_order():
    class Frame(list):
        columns = "wait", "zone"

    with pytest.raises(ShailError, match=r"columns are wait, zone.*Pass sim="):
        Demonstrations(Frame([[1, 0]]), [0]).require_fit(ZONES.environment)


def test_the_expert_survives_only_if_it_made_every_pair():
    simulated, own = of([1, 2], expert="e1"), of([3])
    assert simulated.extended(None) is simulated
    assert simulated.extended(of([3], expert="e1")).expert == "e1"
    assert simulated.extended(of([3], expert="e2")).expert is None
    assert simulated.extended(own).expert is own.extended(simulated).expert is None
    assert of([1]).extended(simulated).expert == "e1"
    assert simulated.extended(Demonstrations([1], [1])).expert is None


def test_pairs_without_masks_allow_every_action_beside_those_with():
    both = of([1]).extended(Demonstrations([2], [0], legal=[[1, 0]]))
    assert both.legal.tolist() == [[True, True], [True, False]]


def test_origins_survive_slicing_and_extending(cartpole, tmp_path):
    path, pairs = tmp_path / "mine.csv", cartpole.demonstrate(10)
    pairs.save(path, cartpole.environment)
    both = cartpole.demonstrate(5, seed=1).extended(shail.load_demonstrations(path, cartpole))
    assert [both[[14, 3]].origin(n) for n in (0, 1)] == [f"{path}, row 11", "pair 3"]


def test_three_steps_are_enough_to_train(cartpole):
    run = shail.train(
        cartpole,
        cartpole.demonstrate(3),
        policy="linear",
        updates_per_step=0,
        max_steps=0,
        eval_episodes=5,
    )
    assert np.isfinite(run.policy.weights).all()


def test_flags_take_several_files_held_out_ones_and_an_earlier_run(
    cli, cartpole, address, tmp_path
):
    def train(*flags):
        quick = "--method", "il", "--policy", "linear", "--eval-episodes", 5
        done = cli("train", "cartpole", *flags, *quick, "--json", "--simulator", address)
        return json.loads(done.stdout), done.stderr

    first, second, held_out = (cartpole.demonstrate(n, seed=n) for n in (30, 12, 50))
    first[:20].save(tmp_path / "a.csv", cartpole.environment)
    np.savetxt(tmp_path / "b.txt", np.column_stack([second.features, second.actions]))
    np.savez(tmp_path / "c.npz", obs=held_out.features, actions=1 - held_out.actions)
    summary, told = train(
        "--demos", "a.csv", "--demos", "b.txt", "--test-demos", "c.npz", "-o", "r"
    )
    assert summary["pairs"] == 32
    assert "b.txt, taken in order: x=1, x_dot=2, theta=3, theta_dot=4, action=5" in told
    right = shail.load_policy(tmp_path / "r").predict(held_out.features) != held_out.actions
    assert summary["results"]["policy"]["test_accuracy"] == pytest.approx(right.mean())

    first.save(tmp_path / "a.csv", cartpole.environment, force=True)
    renamed = (tmp_path / "a.csv").read_text().replace("action", "push")
    (tmp_path / "a.csv").write_text(renamed)
    more = "--demos", "a.csv", "--columns", "action=push", "--shaping", "-abs(theta)"
    summary, _ = train("--from", "r", *more)
    assert (summary["pairs"], summary["shaping"]) == (42, "-abs(theta)")
