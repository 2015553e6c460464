"""A training that continues a run starts with that run's episodes."""

import numpy as np
import pytest

import desk
import shail


def playing(problem):
    problem.play(problem.start, problem.fresh_seeds(3))
    return problem.start


def recalled(sim, run, **choices):
    """The rewards in the replay that a solver is handed."""
    found = []

    def solver(problem):
        found.extend(episode.rewards for episode in problem.replay.episodes)
        return problem.start

    shail.train(sim, run.demonstrations, method=solver, start_from=run, eval_episodes=0, **choices)
    return found


@pytest.fixture
def folder(cartpole, tmp_path):
    run = shail.train(cartpole, cartpole.demonstrate(10), method=playing, eval_episodes=0)
    run.save(tmp_path / "run")
    return tmp_path / "run"


def test_its_episodes_are_rewarded_afresh(cartpole, folder):
    run = shail.load_run(folder)
    rewards = recalled(cartpole, run, shaping="2 * balanced + 0 * x")
    assert len(rewards) == 3
    assert sum(map(len, rewards)) == run.summary.simulator_steps
    assert {episode[0] for episode in rewards} == {2}


def test_lists_of_candidates_are_recalled(tmp_path):
    with desk.connected("desk:ward") as sim:
        demos = sim.demonstrate(10, desk.triage)
        shail.train(sim, demos, method=playing, eval_episodes=0).save(tmp_path / "run")
        assert list(map(len, recalled(sim, shail.load_run(tmp_path / "run")))) == [5, 5, 5]


def test_episodes_that_could_not_happen_now_are_left_out(address, cartpole, driving, folder):
    run = shail.load_run(folder)
    assert not recalled(cartpole, run, action_repeat=2)
    assert not recalled(cartpole, run, never="x > 2 and action == 'right'")
    with shail.connect("cartpole", address, horizon=50) as shorter:
        assert not recalled(shorter, run)
    run = shail.train(driving, driving.demonstrate(10), method=playing, eval_episodes=0)
    assert recalled(driving, run)
    with shail.connect("driving", address, options={"density": 2}) as denser:
        assert not recalled(denser, run)


@pytest.mark.parametrize("key", ["lengths", "actions", "columns/features", "columns/balanced"])
def test_damage_matters_only_when_continuing(cartpole, folder, key):
    with np.load(folder / "replay.npz") as archive:
        arrays = dict(archive)
    np.savez(folder / "replay.npz", **arrays | {key: arrays[key][1:]})
    run = shail.load_run(folder)
    with pytest.raises(shail.ShailError, match=r"replay\.npz .* delete it"):
        recalled(cartpole, run)
    (folder / "replay.npz").unlink()
    assert not recalled(cartpole, run)


def test_it_moves_with_its_run_and_goes_with_it(cartpole, folder):
    shail.load_run(folder).save(folder, force=True)
    assert len(recalled(cartpole, shail.load_run(folder))) == 3
    cloned = shail.train(cartpole, cartpole.demonstrate(10), method="il", eval_episodes=0)
    cloned.save(folder, force=True)
    assert not (folder / "replay.npz").exists()
