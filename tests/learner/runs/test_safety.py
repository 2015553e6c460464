"""Risks, worst episodes and paired differences, against each episode played by itself."""

import json

import numpy as np
import pytest
from scipy import stats

import shail
from shail.common.seeds import Series
from shail.common.statistics import Ratio, upper_bound
from shail.rewards.reward import Reward
from shail.runs.comparison import compare
from shail.runs.report import render_report
from shail.runs.safety import penalised_signals
from shail.simulation.actors import Policies
from shail_cli.commands.evaluate import evaluate
from shail_cli.output import print_results
from shail_protocol.episodes import Rollouts
from shail_viewer.playback import Playback
from shail_viewer.players import players_of

QUICKLY = {"method": "il", "policy": "linear", "eval_episodes": 60}


@pytest.fixture(scope="module")
def runs(driving):
    return {f"on {n}": shail.train(driving, driving.demonstrate(n), **QUICKLY) for n in (10, 60)}


def totals(sim, run, column):
    episodes = sim.episodes(Series(0, "evaluation").take(60), [column], test=True)
    played = Rollouts.join(list(sim.roll_out(episodes, Policies(run.policy), totals=True)))
    return played.columns[column].astype(float)


@pytest.mark.parametrize(
    ("shaping", "penalised"),
    [
        ("-collision + shoulder", {"collision": False}),
        ("-abs(collision)", {"collision": True}),
        ("-collision * shoulder", {"collision": False, "shoulder": False}),
        ("-(shoulder > 3)", {"shoulder": False}),
        ("log(collision) - 0 * shoulder", {}),
        (lambda steps: 1 - steps["shoulder"], {"shoulder": False}),
    ],
)
def test_the_penalised_signals_are_found(driving, shaping, penalised):
    reward = Reward(shaping, driving.environment, "shaping")
    assert penalised_signals(reward, driving.environment, driving.demonstrate(10)) == penalised


@pytest.mark.parametrize("count", [0, 3, 50])
def test_the_upper_bound_is_the_exact_one(count):
    exact = stats.binomtest(count, 50, alternative="less").proportion_ci().high
    assert upper_bound(count, 50) == pytest.approx(exact)


def test_the_worst_of_all_episodes_is_reported_kept_and_shown(driving, runs, capsys):
    run = runs["on 10"]
    collisions, result = totals(driving, run, "collision"), run.summary.results["policy"]
    risk = result.risks["collision"]
    assert risk.share == np.mean(collisions > 0) > 0
    assert (risk.worst.episode, risk.worst.value) == (collisions.argmax() + 1, collisions.max())

    playback = Playback(players_of(run))
    playback.choose(str(risk.worst.episode))
    shown = playback.players.trained[0].episodes[playback.episode]
    assert shown.columns["collision"][1:].sum() == collisions.max()
    playback.choose("worst")
    assert playback.number == totals(driving, run, run.settings.score).argmin() + 1 > 3

    print_results(run.named_results)
    for text in capsys.readouterr().out, render_report(run):
        assert f"{collisions.max():.0f} (#{risk.worst.episode})" in text


def test_what_never_occurs_gets_a_bound(cartpole, capsys):
    run = shail.train(cartpole, cartpole.demonstrate(400), "-steps_lost", **QUICKLY)
    print_results(run.named_results)
    assert "none (≤ 4.9%)" in capsys.readouterr().out  # 1 − 0.05 ** (1 / 60)


def test_runs_are_compared_on_paired_episodes(driving, runs, address, tmp_path, capsys):
    first, second = compare(driving, runs).values()
    before, after = (totals(driving, run, run.settings.score) for run in runs.values())
    if runs["on 10"].settings.score_per_step:
        before, after = before / first.episode_length, after / second.episode_length
    low, high = stats.ttest_rel(after, before).confidence_interval()
    lead = second.differences["score"]
    assert (lead.value - lead.ci, lead.value + lead.ci) == pytest.approx((low, high))
    assert not first.differences
    assert second.train_accuracy == runs["on 60"].summary.results["policy"].train_accuracy

    for name, run in runs.items():
        run.save(tmp_path / name)
    evaluate([tmp_path / name for name in runs], simulator=address, as_json=True)
    printed = json.loads(capsys.readouterr().out)[str(tmp_path / "on 60")]
    assert printed["differences"]["score"]["value"] == lead.value


def test_a_difference_of_ratios_has_the_interval_that_resampling_gives():
    rng = np.random.default_rng(0)
    x = rng.integers(5, 50, (2, 2000)).astype(float)
    y = x * [[3], [1]] + 20 * rng.normal(size=2000) + 100
    lead = Ratio()
    for half in slice(700), slice(700, None):
        lead.add(y[:, half], x[:, half])
    picks = rng.integers(2000, size=(1000, 2000))
    resampled = np.subtract(*(y[:, picks].sum(-1) / x[:, picks].sum(-1)))
    assert lead.value == pytest.approx(np.subtract(*(y.sum(1) / x.sum(1))))
    assert lead.interval == pytest.approx(1.96 * resampled.std(), rel=0.1)
