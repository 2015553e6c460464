"""The figures of a result, against figures worked out by other means."""

from dataclasses import replace

import numpy as np
import pytest

import shail
from shail.policies.models import LinearModel
from shail.runs.evaluation import Judge
from shail.runs.report import render_report
from shail.simulation.actors import SimulatedExpert
from shail.simulation.budget import Budget, BudgetSpent
from shail_cli.output import print_results


class Impatient(Budget):
    """Its time is up after so many steps."""

    def spend(self, steps):
        self.steps += steps
        if self.steps > self.max_steps:
            raise BudgetSpent("max_seconds")


@pytest.mark.parametrize("steps", [700, 4300, 9500])
def test_players_share_their_episodes_when_time_runs_out(driving, driving_run, steps, capsys):
    run = driving_run
    judge = Judge(driving, run.settings, None, 0, run.demonstrations)
    players = {"policy": run.policy, "il": run.il, "expert": SimulatedExpert("e1")}
    results = judge.compare(players, 1000, Impatient(steps, deadline=0))
    (episodes,) = {result.episodes for result in results.values()}
    assert steps / 2 <= episodes * 3 * 200 <= steps
    for who, player in players.items():
        assert results[who].score == pytest.approx(judge.measure(player, episodes, Budget()).score)
    print_results(results)
    assert f"the same {episodes} episode" in capsys.readouterr().out


def test_a_policy_that_draws_is_measured_as_it_acts(driving, driving_run):
    demos, il = driving_run.demonstrations, driving_run.il
    policy = replace(il, model=LinearModel(il.feature_map, il.weights / 4), sample=True)
    drawn = policy.act(np.tile(demos.features, (300, 1)), rng=np.random.default_rng(0))
    judge = Judge(driving, driving_run.settings, None, 0, demos)
    accuracy = judge.accuracies(policy).train_accuracy
    assert accuracy == pytest.approx(np.mean(drawn == np.tile(demos.actions, 300)), abs=0.004)
    assert accuracy < judge.accuracies(il).train_accuracy - 0.02


def test_test_pairs_that_were_trained_on_are_left_out(cartpole, capsys):
    both = cartpole.demonstrate(50)
    choices = {"method": "il", "policy": "linear", "eval_episodes": 0}
    run = shail.train(cartpole, both[:10], test_demos=both, **choices)
    result, fresh = run.summary.results["policy"], both[10:]
    assert (result.test_pairs, result.test_pairs_left_out) == (40, 10)
    assert result.test_accuracy == np.mean(run.policy.predict(fresh.features) == fresh.actions)
    print_results(run.named_results)
    for text in capsys.readouterr().out, render_report(run):
        assert "training pairs: 10 of 50 pairs" in text

    result = shail.train(cartpole, both, test_demos=both, **choices).summary.results["policy"]
    assert (result.test_accuracy, result.test_pairs_left_out) == (None, 50)
