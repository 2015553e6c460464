"""Several runs on the same episodes."""

from collections.abc import Mapping
from dataclasses import replace

from shail.common.arguments import require_kind
from shail.data.demonstrations import Demonstrations
from shail.runs.evaluation import episodes_to_play, judge_of, playable_policy
from shail.runs.results import Result
from shail.runs.run import Run
from shail.simulation.budget import Budget
from shail.simulation.simulator import Simulator
from shail_protocol.errors import ShailError


def compare(
    sim: Simulator,
    runs: Mapping[str, Run],
    episodes: int | None = None,
    *,
    sample: bool | None = None,
    seed: int | None = None,
    test_demos: Demonstrations | None = None,
    budget: Budget | None = None,
) -> dict[str, Result]:
    """Measure each run's policy on the first run's episodes, by its shaping reward and its score.

    Each later result has its paired `differences` from the first.
    """
    if not (isinstance(runs, Mapping) and runs):
        raise ShailError("Give the runs to compare by their names, as in {'old': a, 'new': b}.")
    require_kind("sim", sim, Simulator)
    policies = {}
    for index, (name, run) in enumerate(runs.items()):
        try:
            policies[str(index)] = playable_policy(sim, run, sample)
        except ShailError as error:
            raise ShailError(f"{name}: {error}") from None
    first = next(iter(runs.values()))
    episodes = episodes_to_play(sim, first, episodes)
    judge = judge_of(sim, first, seed, test_demos)
    tallies = judge.play(policies, episodes, budget or Budget(), against="0")

    results = {}
    for (name, run), (place, policy) in zip(runs.items(), policies.items(), strict=True):
        retime = run.settings.retime
        tested = retime(test_demos) if test_demos else judge.test_pairs
        own = replace(judge, training_pairs=retime(run.demonstrations), test_pairs=tested)
        results[name] = tallies[place].fill(own.accuracies(policy))
    return results
