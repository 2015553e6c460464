"""The verdict names a fault that was planted, and raises no alarm without one."""

import csv
import json
import re
import shlex
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from msgspec.structs import replace as changed

import desk
import shail
from shail.runs.diagnosis.case import Finding
from shail.runs.diagnosis.commands import advice_of
from shail.runs.report import render_report
from shail.runs.results import Verdict
from shail_cli.delivery import deliver

STEPS = 20


class Ferry(gymnasium.Env):
    """To be held at 0 against a current."""

    observation_space, action_space = spaces.Box(-9, 9, (2,), float), spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.np_random.uniform(-1, 1, 2)
        return self.state, {}

    def step(self, action):
        self.state = self.state + np.array([0.3 * action[0] + 0.1 * self.state[1], 0])
        return self.state, -abs(self.state[0]), False, False, {}


gymnasium.register("Ferry-v0", Ferry, max_episode_steps=STEPS)


def steering(features, legal=None):
    return np.clip(-3 * features[:, :1] - features[:, 1:] / 3, -1, 1)


def shown(teacher, episodes, first=0):
    """The teacher is given the states of the episode so far."""
    ferry, states, actions = Ferry(), [], []
    for seed in range(first, first + episodes):
        seen = [ferry.reset(seed=seed)[0]]
        for _ in range(STEPS):
            actions.append(teacher(np.array(seen))[-1])
            seen.append(ferry.step(actions[-1])[0])
        states += seen[:-1]
    return shail.Demonstrations(states, actions, np.repeat(range(episodes), STEPS))


def wandering(problem):
    """A solver that fills the replay, and keeps to cloning."""
    problem.play(problem.start, problem.fresh_seeds(25), sample=True, spread=1.0)
    return problem.start


@pytest.fixture(scope="module")
def ferry():
    with desk.connected("gym:Ferry-v0") as sim:
        yield sim


def trained(sim, demos, **choices):
    usual = {"method": "il", "policy": "linear", "eval_episodes": 20, "any_units": True}
    return shail.train(sim, demos, **usual | choices)


def verdict_of(sim, demos, **choices):
    return trained(sim, demos, **choices).summary.verdict


def test_healthy_runs_get_no_alarm(driving_run, cartpole_run, ferry):
    for run in driving_run, cartpole_run, trained(ferry, shown(steering, 10), expert=steering):
        verdict = run.summary.verdict
        assert (verdict.cause, verdict.command) == ("good", [])
    for summary in driving_run.summary, cartpole_run.summary:
        assert summary.verdict.simulator_steps <= summary.simulator_steps / 10


@pytest.mark.parametrize("shaping", ["-abs(obs0)", "reward"])
def test_a_teacher_who_cannot_be_played_is_valued_from_the_pairs(ferry, shaping):
    demos = shown(lambda seen: steering(seen - [0.6, 0]), 10)
    evidence = verdict_of(ferry, demos, method=wandering, shaping=shaping).evidence
    (estimate,) = re.findall(r"(\S+) for the demonstrations", evidence)
    reached = demos.features.reshape(10, STEPS, 2)[:, 1:, 0]
    assert float(estimate) == pytest.approx(-STEPS * np.abs(reached).mean(), rel=0.05)


def test_a_teacher_who_remembers_calls_for_history(ferry):
    rng = np.random.default_rng(0)
    states = rng.normal(size=(200, 2))
    demos = shail.Demonstrations(states, np.tanh(np.roll(states[:, :1], 1) / 2))
    verdict = verdict_of(ferry, demos, eval_episodes=0)
    assert verdict.cause == "features"
    assert verdict.advice.endswith("shail train gym:Ferry-v0 --from RUN --method il --history 2")

    blind = verdict_of(
        ferry, shail.Demonstrations(states, rng.uniform(-1, 1, (200, 1))), eval_episodes=0
    )
    assert (blind.cause, blind.command) == ("features", [])


def test_a_floor_that_holds_back_is_found_with_no_step_to_spare(ferry):
    demos = shown(lambda seen: steering(seen - [0.6, 0]), 10)
    run = trained(ferry, demos, method=wandering, expert=steering, max_steps=25 * STEPS)
    verdict = run.summary.verdict
    assert (verdict.cause, verdict.simulator_steps) == ("floor", 0)
    assert float(verdict.command[verdict.command.index("--slack") + 1]) >= 1
    np.testing.assert_allclose(run.policy.weights, run.il.weights)


def test_unfamiliar_states_are_asked_of_whoever_is_at_hand(cartpole):
    verdict = verdict_of(cartpole, cartpole.demonstrate(5), expert="e1")
    assert verdict.cause == "unfamiliar_states"
    assert verdict.command[-2:] == ["--ask", "100"]


def test_a_silent_reward_is_named(ferry):
    verdict = verdict_of(ferry, shown(steering, 1), method=wandering, shaping="obs0 > 50")
    assert verdict.cause == "shaping"
    assert "25 of 25 episodes" in verdict.evidence


def test_a_reward_that_fights_the_teacher_is_named(ferry):
    demos = shown(lambda seen: steering(seen - [0.6, 0]), 5)
    verdict = verdict_of(ferry, demos, method=wandering, expert=steering, shaping="obs0")
    assert verdict.cause == "shaping"
    assert "fights the teacher" in verdict.evidence


def test_a_search_that_hardly_began_needs_more_steps(cartpole):
    verdict = verdict_of(cartpole, cartpole.demonstrate(5), method="shail", max_steps=100)
    assert (verdict.cause, verdict.simulator_steps) == ("steps", 0)
    assert int(verdict.command[verdict.command.index("--max-steps") + 1]) >= 400


@pytest.mark.parametrize("by", ["file", "column"])
@pytest.mark.parametrize("is_odd", [True, False])
def test_the_teacher_who_disagrees_is_named(ferry, tmp_path, by, is_odd):
    odd = (lambda seen: steering(seen + np.array([0.3, 0]))) if is_odd else steering
    for at, (name, teacher) in enumerate({"Ann": steering, "Bob": odd, "Cy": steering}.items()):
        demos = shown(teacher, 8, first=10 * at)
        path = tmp_path / (f"{name}.csv" if by == "file" else "log.csv")
        rows = [] if path.exists() else [["episode", "obs0", "obs1", "action", "operator"]]
        steps = zip(demos.episodes + 10 * at, demos.features, demos.actions, strict=True)
        rows += [[e, *state, *action, name * (by == "column")] for e, state, action in steps]
        with path.open("a", newline="") as file:
            csv.writer(file).writerows(rows)
    verdict = verdict_of(ferry, shail.load_demonstrations(tmp_path, ferry), eval_episodes=0)
    assert verdict.cause == ("teachers" if is_odd else "unknown")
    left_out = verdict.advice.partition("without")[2].partition(",")[0]
    assert ("Bob" in left_out, "Ann" in left_out, "Cy" in left_out) == (is_odd, False, False)


@pytest.mark.parametrize(
    ("name", "expert", "policy"),
    [("desk:ward", desk.triage, "linear"), ("desk:kiosk", desk.restocking, "tree")],
)
@pytest.mark.parametrize("is_taught", [True, False])
def test_candidates_and_trees_are_judged(name, expert, policy, is_taught):
    with desk.connected(name) as sim:
        demos = sim.demonstrate(80, expert)
        if not is_taught:
            demos.actions = np.zeros_like(demos.actions)
        verdict = verdict_of(
            sim,
            demos,
            policy=policy,
            features="poly2",
            eval_episodes=30,
            max_steps=None if is_taught else 400,
        )
    assert (verdict.cause == "good") == is_taught
    assert "failed" not in verdict.evidence


def test_with_no_episodes_it_is_unknown(cartpole):
    verdict = verdict_of(cartpole, cartpole.demonstrate(20), eval_episodes=0)
    assert (verdict.cause, verdict.simulator_steps) == ("unknown", 0)
    assert verdict.command == ["shail", "evaluate", "RUN"]


def test_cloning_is_not_measured_against_a_floor(ferry, tmp_path, capsys):
    deliver(trained(ferry, shown(steering, 2), eval_episodes=2), tmp_path / "run", False, False)
    assert "floor," not in capsys.readouterr().out.replace(str(tmp_path), "")
    assert "floor" not in (tmp_path / "run/report.html").read_text().partition("<footer>")[2]


def test_it_is_shown_everywhere_as_text(cartpole_run, tmp_path, capsys):
    command = ["shail", "train", "a b;c", "--from", "RUN"]
    verdict = Verdict("steps", "It is <b>short</b>.", f"Go on: {shlex.join(command)}", command)
    run = replace(cartpole_run, summary=changed(cartpole_run.summary, verdict=verdict))
    deliver(run, folder := tmp_path / "Ann's run", False, False)
    words, typed = capsys.readouterr().out.splitlines()[-2:]
    assert words == "It is <b>short</b>. Go on:"
    assert shlex.split(typed) == [*command[:-1], str(folder)]
    for page in (folder / "report.html").read_text("utf-8"), run._repr_html_():
        assert page.index("It is &lt;b&gt;short") < page.index("<table")
    stored = json.loads((folder / "summary.json").read_text())["verdict"]
    assert (stored["cause"], stored["advice"]) == (verdict.cause, verdict.advice)
    assert shail.load_run(folder).summary.verdict == verdict
    assert "Verdict" not in render_report(replace(run, summary=changed(run.summary, verdict=None)))


def test_a_command_names_what_a_run_folder_cannot_pass_on(cartpole_run):
    settings = changed(cartpole_run.settings, options={"world": "mine:World", "size": "3"})
    finding = Finding("floor", "", "Try:", {"slack": 1.0})
    _, command = advice_of(finding, settings, {"shaping": desk.triage})
    assert shlex.join(command).endswith(
        "--from RUN --env-option world=mine:World --shaping desk:triage --slack 1"
    )
    advice, command = advice_of(finding, settings, {"shaping": lambda steps: 0})
    assert not command
    assert "start_from=run, slack=1.0" in advice
