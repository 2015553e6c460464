"""The benchmark against other libraries must neither flatter shail nor slight a peer."""

import json
from importlib import import_module

import gymnasium
import pytest

from serving import BENCHMARKS


@pytest.fixture
def race(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    import_module("race.standings")
    return import_module("race")


def runs(race, name, *ends):
    """Each end is (steps, seconds, score). The bound is 60 s, and the goal 90."""
    points = [race.referee.Point(*end) for end in ends]
    return [race.heats.Outcome(("task", name, 0), 60, 0, 100, [point]) for point in points]


@pytest.mark.parametrize(
    ("ours", "other", "ratio", "met"),
    [
        ((100, 1, 95), (500, 9, 95), "4.00", "yes"),
        ((100, 1, 95), (200, 9, 95), "2.00", "**no**"),
        ((100, 1, 95), (300, 61, 50), "4.00", "yes"),
        ((100, 1, 95), (200, 61, 50), "4.00", "open: other stopped"),
        ((100, 1, 95), (0, 2, 50), "4.00", "yes"),
        ((100, 1, 95), (0, 2, 95), "0.00", "**no**"),
        ((0, 1, 95), (0, 2, 95), "", "level"),
        ((100, 61, 50), (500, 9, 95), "< 4.00", "**no**"),
    ],
)
def test_steps_are_compared_with_the_most_frugal_peer(race, ours, other, ratio, met):
    ends = {"shail": ours, "ppo": (400, 9, 90), "other": other}
    steps, _ = race.standings.comparisons({n: runs(race, n, end) for n, end in ends.items()})
    assert (steps[3], steps[5]) == (ratio, met)


def test_a_median_that_rests_on_a_stopped_run_is_a_lower_bound(race):
    arrived = (100, 1, 95), (300, 1, 95)
    for stopped_at, shown in (900, "300"), (200, "> 200"):
        outcomes = runs(race, "ppo", *arrived, (stopped_at, 61, 0))
        assert str(race.standings.taken(outcomes, "steps")) == shown


def test_the_referee_scores_as_a_plain_loop_does_and_stops_at_the_goal(race, capsys):
    env, seeds, steps = gymnasium.make("CartPole-v1"), list(range(8)), 0
    for seed in seeds:
        observation, over = env.reset(seed=seed)[0], False
        while not over:
            observation, _, over, _, _ = env.step(int(observation[2] > 0))
            steps += 1

    heat = race.referee.Heat("task", "ppo", 0, 1e9, "CartPole-v1", seeds, 10, 30, {})
    with race.referee.Referee(heat) as referee:
        referee.judge(5, lambda seen: [0] * len(seen))
        for count in 7, 9:
            referee.judge(count, lambda seen: (seen[:, 2] > 0).astype(int))
    poor, good = json.loads(capsys.readouterr().out)
    assert (poor[0], good[0], good[2]) == (5, 7, steps / len(seeds))
