"""Each part of the default solver, on a task whose truth is known."""

from dataclasses import replace

import numpy as np
import pytest
import toys
from toys import surveyed

import shail
import small_mdp
from desk import connected
from shail.simulation.replay import Episode, Replay, Transitions
from shail.solvers.default.actor_critic_search import ActorCriticSearch
from shail.solvers.default.contest import Contest
from shail.solvers.default.cross_entropy import CrossEntropy
from shail.solvers.default.imagination import Imagination
from shail.solvers.default.model_search import ModelSearch
from shail.solvers.default.solver import solve
from shail.solvers.default.targets import real_targets, spans_of
from shail.solvers.default.tuning import DEFAULT
from shail.solvers.default.turns import Turns

NEVER, ALWAYS = np.array([[0, 1.0], [0, 0]]), np.array([[0, 0], [0, 1.0]])


@pytest.mark.parametrize(("name", "is_whole"), [("Slide-v0", True), ("Wall-v0", False)])
def test_the_model_finds_linear_dynamics_even_beside_collisions(name, is_whole):
    with surveyed(f"gym:toys:{name}", toys.lazy, 10) as survey:
        rng = np.random.default_rng(0)
        states, pushes = rng.uniform(-0.4, 0.4, (50, 2)), rng.uniform(-0.2, 0.2, (50, 1))
        step = survey.dynamics().step(states, pushes)
        assert survey.trust > 0.8
        assert survey.can_imagine_episodes == is_whole
    np.testing.assert_allclose(step.inputs, states @ toys.DRIFT.T + pushes * toys.PUSH, atol=0.01)
    assert not step.endings.any()


def test_a_feature_that_wanders_by_itself_costs_the_model_little_trust():
    with surveyed("gym:toys:Wheel-v0", toys.lazy, 10) as survey:
        assert survey.trust > 0.85  # It predicts only two features of three.


def test_the_model_follows_acrobot_for_twenty_steps():
    """A plain fit is as good over one step, and strays by more than a deviation over these."""

    def teacher(features, legal):
        return 2 * (features[:, 5] > 0)

    with surveyed("gym:Acrobot-v1", teacher, 300) as survey:
        survey.explore(survey.problem.start, 1200)
        unseen, dynamics = survey.problem.simulator.demonstrate(700, teacher, 5), survey.dynamics()
    rows = np.flatnonzero(unseen.episodes[:-20] == unseen.episodes[20:])
    states, actions = unseen.features[rows], unseen.codes(survey.problem.acting.action_space)
    for time in range(20):
        states = dynamics.step(states, actions[rows + time]).inputs.clip(-30, 30)
    errors = np.abs(states - unseen.features[rows + 20]) / unseen.features.std(axis=0)
    assert np.median(errors.mean(axis=1)) < 0.3


def test_a_calm_teacher_neither_narrows_exploring_nor_prices_effort_far_from_its_states():
    calm = shail.Demonstrations(np.linspace([0, 0], [0.01, 0.01], 9), np.zeros((9, 1)))
    with surveyed("gym:toys:Slide-v0", calm, 9) as survey:
        spread = survey.noise * survey.problem.distribution.scale
        near, far = survey.efforts(np.array([[0.0, 0], [1, 1]]), np.ones((2, 1)))
    assert spread == pytest.approx(DEFAULT.range_noise * 2)
    assert (near, far) == pytest.approx((1 / 0.4**2, 1))


@pytest.mark.parametrize(
    ("max_steps", "uses_model", "first", "later"),
    [
        (10**4, True, ModelSearch, CrossEntropy),
        (np.inf, True, ModelSearch, CrossEntropy),
        (10**4, False, ActorCriticSearch, CrossEntropy),
        (np.inf, False, CrossEntropy, ActorCriticSearch),
    ],
)
def test_the_favoured_search_goes_first_but_not_for_ever(max_steps, uses_model, first, later):
    searches = "model", "cross-entropy", "actor-critic"
    tuning = replace(DEFAULT, uses_model=uses_model, searches=searches)
    with surveyed("gym:toys:Slide-v0", toys.lazy, 10, None, tuning, max_steps) as survey:
        turns, order = Turns(Contest(survey, survey.problem.start)), []
        for _ in range(12):
            order.append(type((record := turns.next()).search))
            record.wasted += 4000
    assert order[0] is first
    assert later in order


def test_an_imagined_episode_earns_what_the_real_one_does():
    tuning = replace(DEFAULT, effort_price=0)
    with surveyed("gym:toys:Slide-v0", toys.lazy, 10, "-obs0**2", tuning) as survey:
        firsts = Transitions.of(survey.problem.replay.latest()).first_inputs
        states = np.vstack([firsts, survey.problem.demonstrations.features[:1]])
        gains = np.array([[-0.1, -0.1], [-0.3, -0.2]])
        imagined = Imagination(survey).values(
            lambda inputs, who: (inputs * gains[who]).sum(axis=1, keepdims=True), 2, len(states)
        )
    for gain, found in zip(gains, imagined, strict=True):
        closed = toys.DRIFT + np.outer(toys.PUSH, gain)
        places = [(states @ np.linalg.matrix_power(closed, t).T)[:, 0] for t in range(1, 31)]
        assert found == pytest.approx(-np.square(places).sum(axis=0).mean(), rel=0.01)


def test_a_critics_targets_stop_at_an_ending_and_look_past_a_cut():
    def episode(rewards, terminated):
        count = len(rewards)
        places = np.arange(count + 1.0)[:, None]
        return Episode(places, None, np.zeros(count, int), np.array(rewards), terminated, count)

    steps = Transitions.of([episode([1.0, 2, 4], True), episode([8.0, 16], False)])
    with surveyed("toys:lottery", toys.UNDECIDED, 2) as survey:
        pairs = survey.problem.pairs_of(steps)
    assert spans_of(steps, np.array([False, True, False, True, True]), 3).tolist() == [
        2,
        1,
        1,
        2,
        1,
    ]
    spans = spans_of(steps, np.ones(5, bool), 2)
    batch = real_targets(steps, pairs, lambda inputs: inputs, spans, 0.5, np.random.default_rng(0))
    assert batch.returns.tolist() == [2, 4, 4, 16, 16]
    assert batch.discounts.tolist() == [0.25, 0, 0, 0.25, 0.5]
    assert batch.reached.ravel().tolist() == [2, 3, 3, 2, 2]


def test_a_replay_keeps_its_newest_episodes_within_its_bound(monkeypatch):
    monkeypatch.setattr("shail.simulation.replay.MOST_NUMBERS", 100)
    replay = Replay()
    replay.add(
        Episode(np.zeros((10, 3)), None, np.zeros(9), np.full(9, k), False, 9) for k in range(7)
    )
    assert [episode.rewards[0] for episode in replay.latest()] == [4, 5, 6]
    assert (replay.added, len(replay.latest(10))) == (63, 2)


def test_a_contest_sees_a_gain_through_shared_luck_and_then_retires_its_seeds():
    with surveyed("toys:lottery", toys.UNDECIDED, 2) as survey:
        survey.problem.budget.spend(2000)
        contest = Contest(survey, NEVER)
        assert contest.challenge(2 * NEVER, "a search") == 0
        assert contest.champion is contest.start
        assert contest.challenge(ALWAYS, "a search") == pytest.approx(1, abs=0.4)
        won_on = set(contest.champion.episodes)
        assert contest.challenge(NEVER, "a search") == 0
        assert contest.champion.weights is ALWAYS
        assert won_on.isdisjoint(contest.seeds(50))


@pytest.mark.parametrize(
    ("name", "teacher", "pairs", "shaping", "is_charged"),
    [
        ("gym:toys:Ledge-v0", toys.stays, 8, "reward", True),
        ("gym:toys:Ledge-v0", toys.leaves, 3, "reward", False),
        ("gym:toys:Ledge-v0", toys.leaves, 20, "reward", False),
        ("gym:toys:Ledge-v0", toys.stays, 8, "2 + reward", False),
        ("toys:shift", lambda features, legal: features[:, 0] > 9, 4, None, False),
    ],
)
def test_an_ending_is_charged_only_where_it_is_a_way_to_cheat(
    name, teacher, pairs, shaping, is_charged
):
    with surveyed(name, teacher, pairs, shaping) as survey:
        assert survey.problem.charges_early_endings == is_charged
        fallen = next(episode for episode in survey.problem.replay.latest() if episode.terminated)
        forfeited = survey.problem.horizon - fallen.steps
        assert (survey.value(fallen) < fallen.rewards.sum() - forfeited) == is_charged


def test_a_cost_on_every_step_does_not_drop_the_pole(cartpole):
    run = shail.train(
        cartpole, cartpole.demonstrate(20, seed=1), "-abs(x)", seed=1, eval_episodes=200
    )
    assert run.summary.results["policy"].score > 480
    assert run.summary.charged_early_endings


def test_the_actor_critic_alone_nears_the_best_policy_that_the_floor_allows():
    """Only the middle state is demonstrated, and elsewhere the best policy is not cloning's."""
    demos, tuning = (
        shail.Demonstrations([[0.0]] * 3, [1] * 3),
        replace(DEFAULT, searches=("actor-critic",)),
    )
    with small_mdp.served(masked=True) as (sim, _), pytest.MonkeyPatch.context() as patch:
        patch.setitem(shail.solvers.METHODS, "shail", lambda problem: solve(problem, tuning))
        run = shail.train(sim, demos, max_steps=1200, updates_per_step=1.5, eval_episodes=0)

    def value(actions):
        values = np.zeros(3)
        for _ in range(small_mdp.HORIZON):
            later = (
                small_mdp.SLIP * values
                + (1 - small_mdp.SLIP) * values[small_mdp.NEXT[range(3), actions]]
            )
            values = small_mdp.REWARDS[range(3), actions] + later
        return values.mean()

    ours, cloned = (p.predict(small_mdp.X[:, None], small_mdp.LEGAL) for p in (run.policy, run.il))
    best = max(value([first, 1, last]) for first in range(3) for last in (1, 2))
    assert (run.summary.policy, run.summary.feasible, ours[1]) == ("network", True, 1)
    assert value(ours) == pytest.approx(best)
    assert best > value(cloned) + 1


def test_the_search_in_the_model_balances_the_pole_within_a_thousand_steps():
    with connected("gym:CartPole-v1") as sim:
        demos = sim.demonstrate(10, lambda features, legal: features @ [0.1, 0.3, 3, 1] > 0)
        summary = shail.train(sim, demos, max_steps=1000, eval_episodes=10).summary
    assert (summary.results["policy"].score, summary.policy) == (500, "linear")
    assert summary.results["il"].score < 200
    assert summary.simulator_steps <= 1000
