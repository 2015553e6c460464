"""`--ask`, `shail ask`, and how answers are kept apart from episodes."""

import csv
from pathlib import Path

import numpy as np
import pytest

import desk
import shail
from shail.asking import choosing
from shail.asking.choosing import choose_questions
from shail.asking.loop import round_sizes
from shail.asking.visits import Visits
from shail.build_problem import build_problem
from shail.data import excerpts
from shail.fitting import cloning
from shail.policies.demonstrated import demonstrated_inputs
from shail.policies.feature_maps import Linear
from shail.policies.models import LinearModel
from shail.rewards.reward import shaping_reward
from shail.runs.interrupts import Interrupted, Unfinished
from shail.simulation.units import require_same_units
from shail_protocol.actions import ActionSpace
from shail_protocol.environment import Feature
from shail_protocol.episodes import TRUNCATED, Rollouts


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(cloning, "PENALTIES", np.array([1e-3]))
    monkeypatch.setattr("shail.asking.visits.FEWEST_STEPS", 40)
    monkeypatch.setattr("shail.asking.visits.MOST_STEPS", 100)


def cloned(sim, demos, **flags):
    shaping = None if sim.environment.shapings else "reward"
    usual = {"method": "il", "policy": "linear", "eval_episodes": 0}
    return shail.train(sim, demos, shaping, **usual | flags)


def balancing(features, legal):
    return (features @ [0.1, 0.3, 3, 1] > 0).astype(int)


def answers(features, actions, lead_ups=None):
    pairs = shail.Demonstrations(features, actions, np.arange(len(actions)))
    pairs.lead_ups = excerpts.as_array(lead_ups or [[] for _ in actions])
    return pairs


def rewritten(file, change):
    rows = list(csv.DictReader(file.read_text().splitlines()))
    for number, row in enumerate(rows):
        change(number, row)
    with file.open("w", newline="") as opened:
        writer = csv.DictWriter(opened, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return rows


@pytest.mark.parametrize(
    ("name", "expert", "flags"),
    [
        ("gym:Shelf-v0", desk.fullest, {"history": 3}),
        ("gym:Cart-v0", desk.homing, {"history": 2}),
        ("desk:kiosk", desk.restocking, {}),
        ("desk:ward", desk.triage, {}),
    ],
)
def test_an_expert_is_asked_about_just_so_many_states(name, expert, flags, tmp_path):
    seen = []

    def counting(features, *rest):
        seen.extend(features.tolist())
        return expert(features, *rest)

    with desk.connected(name) as sim:
        run = cloned(sim, sim.demonstrate(6, expert), expert=counting, ask=3, max_steps=70, **flags)
    assert (run.summary.asked, run.summary.pairs) == (3, 9)
    assert 3 <= run.summary.simulator_steps <= 70

    run.save(tmp_path / "run")
    kept = shail.load_run(tmp_path / "run").demonstrations
    assert kept.features[kept.in_excerpt].tolist() == seen
    assert list(kept.lead_ups) == list(run.demonstrations.lead_ups)
    assert len(set(kept.episodes[5:])) == 4
    assert np.array_equal(kept.actions, run.demonstrations.actions)


def test_a_simulators_expert_labels_the_states_of_the_policy_and_not_its_own(cartpole):
    """With a history, the policy cannot be played by the server."""
    shown = cartpole.demonstrate(2, "e2")
    wrong = shail.Demonstrations(shown.features, [0, 0])
    added = cloned(cartpole, wrong, expert="e2", ask=1, history=100).demonstrations[2]
    assert {row[-1] for row in added.lead_ups[0]} == {0}
    assert added.actions.tolist() == [1]


def test_an_answers_history_is_what_the_policy_saw(cartpole, monkeypatch):
    run = cloned(cartpole, cartpole.demonstrate(12), history=3, action_repeat=2)
    seen, model = [], LinearModel.__call__
    monkeypatch.setattr(
        LinearModel, "__call__", lambda m, x: seen.extend(x.tolist()) or model(m, x)
    )
    questions = shail.ask(cartpole, run, 1)
    played = seen[: -len(questions.visits.decisions) - run.summary.pairs]
    every = questions.visits.singly(np.arange(len(questions.visits.decisions)))
    inputs = demonstrated_inputs(every, run.policy.encoding, run.policy.memory)
    assert sorted(inputs.tolist()) == sorted(played)


def test_answers_that_break_a_rule_count_and_are_left_out(cartpole):
    shown = shail.Demonstrations([[0, 0, 0, 0]], [0])
    run = cloned(
        cartpole,
        shown,
        expert=lambda features, legal: np.ones(len(features), int),
        never="action == 1 and theta > 9",
        ask=2,
    )
    assert (run.summary.asked, run.summary.pairs) == (2, 3)
    with desk.connected("desk:kiosk") as sim:
        shown = shail.Demonstrations([[9, 0]], [[0]], sim=sim)
        greedy = lambda features, legal: np.full(len(features), 50)  # noqa: E731
        run = cloned(sim, shown, expert=greedy, never="action > 45", ask=2)
    assert (run.summary.asked, run.summary.pairs) == (2, 1)


def test_a_shaped_method_searches_between_questions_and_within_its_steps(cartpole):
    starts, budgets = [], []

    def leftwards(problem):
        """Spends every step that it is given, on a policy that always pushes left."""
        starts.append(problem.policy(problem.start).predict(np.eye(4) - 0.25).tolist())
        budgets.append(problem.budget)
        weights = np.zeros_like(problem.start)
        weights[0, -1] = 1
        while True:
            yield weights
            problem.play(weights, problem.fresh_seeds(1))

    shown = cartpole.demonstrate(5, balancing)
    run = cloned(cartpole, shown, method=leftwards, ask=3, max_steps=400)
    assert (run.summary.asked, run.summary.simulator_steps) == (3, 400)
    assert [budget.steps for budget in budgets] == [100, 200]
    assert starts[0] != starts[1] == [0, 0, 0, 0]


def test_the_same_seed_asks_the_same(cartpole):
    one, other = (cloned(cartpole, cartpole.demonstrate(3), ask=3) for _ in "12")
    assert np.array_equal(one.demonstrations.features, other.demonstrations.features)


@pytest.mark.parametrize(
    ("error", "stop"), [(ValueError, Unfinished), (KeyboardInterrupt, Interrupted)]
)
def test_answers_outlive_a_failure(cartpole, error, stop):
    calls = []

    def tiring(features, legal):
        calls.append(features)
        if len(calls) > 2:
            raise error
        return balancing(features, legal)

    with pytest.raises(stop) as stopped:
        cloned(cartpole, cartpole.demonstrate(3), expert=tiring, ask=9)
    assert (stopped.value.run.summary.asked, len(stopped.value.run.demonstrations)) == (2, 5)


def test_asking_needs_an_expert(cartpole):
    with pytest.raises(shail.ShailError, match="Give --expert"):
        cloned(cartpole, shail.Demonstrations([[0, 0, 0, 0]], [0]), ask=3)


@pytest.mark.parametrize("pairs", [1, 100, 10**6])
@pytest.mark.parametrize("labels", [0, 1, 7, 10_000])
def test_rounds_use_every_label_and_are_few(labels, pairs):
    sizes = round_sizes(labels, pairs)
    assert (sum(sizes), min(labels, 3) <= len(sizes) < 40) == (labels, True)


def visits_to(states, rewards=None):
    """One step from each state, by a policy whose choice follows the sign of x."""
    count, space = len(states), ActionSpace.of_choices(("no", "yes"))
    model = LinearModel(Linear(), np.array([[0.0, 0, 0], [1, 0, 0]]))
    policy = shail.Policy((Feature("x"), Feature("y")), space, model)
    columns = {"features": np.repeat(np.array(states, float), 2, axis=0)}
    endings, actions = np.full(count, TRUNCATED), np.zeros(count, int)
    rollouts = Rollouts(np.ones(count, int), endings, columns, actions)
    rewards = np.zeros(count) if rewards is None else np.array(rewards, float)
    return Visits(policy, np.arange(count), rollouts, rewards)


def asked_about(visits, count):
    labelled = shail.Demonstrations([[-3, 0], [3, 0]], [0, 1])
    chosen = choose_questions(visits, labelled, count, np.random.default_rng(0))
    return visits.decisions.features[chosen].tolist()


def test_questions_are_in_doubt_and_unlike_each_other():
    sure = [[x, y] for x in (-2, 2) for y in (-1, 1)]
    visits = visits_to([*sure, [0, 1], [0, 1], [0, 1.01], [0, -1], [3, 0]])
    assert sorted(np.round(asked_about(visits, 2)).tolist()) == [[0, -1], [0, 1]]
    assert len(asked_about(visits, 20)) == 7


@pytest.mark.parametrize("side", [-1, 1])
def test_questions_go_where_the_outcome_is_open(side):
    states = [[0.5, y * sign] for sign in (side, -side) for y in np.linspace(1, 1.1, 10)]
    visits = visits_to(states, [0, 1] * 5 + [1] * 10)
    assert np.sign(asked_about(visits, 1)[0][1]) == side


def test_a_question_stands_for_many_states_rather_than_for_one_outlier():
    visits = visits_to([[0, -2], *([0, y] for y in np.linspace(1, 1.1, 21))])
    assert asked_about(visits, 1) == [[0, pytest.approx(1.05, abs=0.03)]]


def test_a_margin_counts_for_less_far_from_the_labels():
    labelled = shail.Demonstrations([[-9, 0], [-3, 0.01], [3, 0.01], [9, 0]], [0, 0, 1, 1])
    visits = visits_to([[0.1, 0], [2, 9], [9, 0]])
    first = choose_questions(visits, labelled, 1, np.random.default_rng(0))
    assert visits.decisions.features[first].tolist() == [[2, 9]]


@pytest.mark.parametrize("labels", [2, 30])
def test_leverage_is_the_variance_of_a_ridge_fit(labels):
    rng = np.random.default_rng(0)
    known, states = rng.normal(3, [1, 10, 100], (labels, 3)), rng.normal(0, 20, (5, 3))
    inputs, new = (
        np.column_stack([(some - known.mean(axis=0)) / known.std(axis=0), np.ones(len(some))])
        for some in (known, states)
    )
    covariance = np.linalg.inv(inputs.T @ inputs + np.diag([choosing.RIDGE] * 3 + [0]))
    np.testing.assert_allclose(
        choosing.leverages_at(states, known), np.diag(new @ covariance @ new.T)
    )


def test_answers_are_no_episodes(cartpole, tmp_path):
    shown = cartpole.demonstrate(12)
    shown.expert = None
    far = 1000 * np.random.default_rng(0).random((30, 4))
    shail.Demonstrations.join([shown, answers(far, [1] * 30)]).save(
        tmp_path / "both.csv", cartpole.environment
    )
    both = shail.load_demonstrations(tmp_path / "both.csv", cartpole)
    assert [part.tolist() for part in both.whole_episodes()] == [[0], [12]]
    assert require_same_units(cartpole, [both, both[12:]], 0) == require_same_units(
        cartpole, [shown], 0
    )

    run = cloned(cartpole, both, history=2)
    reward = shaping_reward(None, cartpole.environment)
    problem = build_problem(cartpole, both, reward, run.settings)
    assert problem.demonstrated_steps.tolist() == list(range(11))
    assert not problem.baseline.examples.inputs[12:, 4:].any()

    delayed = cloned(cartpole, both, action_delay=2, action_repeat=2).settings.retime(both)
    assert np.array_equal(delayed.features, np.vstack([shown.features[:10:2], far]))
    assert delayed.actions[5:].tolist() == [1] * 30


def test_an_answer_replaces_an_answer_but_never_the_start_of_an_episode():
    episode = shail.Demonstrations([[1], [2]], [0, 0])
    once = episode.extended(answers([[1]], [1]))
    assert (once.actions.tolist(), once.episodes.tolist()) == ([0, 0, 1], [0, 0, 1])
    assert once.extended(answers([[1]], [2])).actions.tolist() == [0, 0, 2]
    assert len(once.extended(answers([[1]], [2], [[[5, 0]]]))) == 4


def test_a_person_answers_some_questions(cli, cartpole, address, tmp_path):
    cloned(cartpole, cartpole.demonstrate(5), history=2).save(tmp_path / "run")
    printed = cli("ask", "run", "-n", 4, "-o", "q.csv", "--simulator", address).stdout
    file, command = tmp_path / "q.csv", printed.splitlines()[-1].split()[1:]
    assert (tmp_path / "q.html").read_text().count("data:image/png") == 4
    assert "q.csv has no answers" in cli(*command, fails=True).stderr

    rows = rewritten(file, lambda at, row: row.update(action=row["policy_guess"] * (at != 1)))
    assert "q.csv exists" in cli("ask", "run", "-o", "q.csv", fails=True).stderr
    done = cli(*command, "--eval-episodes", 0, "-o", "next")
    assert "1 blank answer" in done.stderr
    kept = shail.load_run(tmp_path / "next").demonstrations
    assert kept.features[5:, 0].tolist() == [float(rows[at]["x"]) for at in (0, 2, 3)]
    assert kept.in_excerpt.tolist() == [False] * 5 + [True] * 3

    rewritten(file, lambda at, row: row.update(lead_up="[[1, 2]]"))
    with pytest.raises(shail.ShailError, match="row 2, column lead_up"):
        shail.load_demonstrations(file, cartpole)


def test_a_person_chooses_among_candidates(tmp_path):
    file = Path(tmp_path, "q.csv")
    with desk.connected("desk:ward") as sim:
        questions = shail.ask(sim, cloned(sim, sim.demonstrate(6, desk.triage)), 3)
    questions.save(file)

    def answer(_, row):
        row["chosen"] = "x" if row["policy_guess"] == "1" and row["episode"] != "2" else ""

    rewritten(file, answer)
    read, wanted = shail.load_demonstrations(file, sim), questions.guesses[[0, 2]]
    assert (read.actions.tolist(), read.in_excerpt.all()) == (wanted.actions.tolist(), True)
    assert np.array_equal(read.candidates, wanted.candidates)
    assert min(questions.guesses.lists.counts) > 1
