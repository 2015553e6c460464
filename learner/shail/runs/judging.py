"""The last stage of a training: measuring the policy, cloning and the expert."""

import time
from copy import copy

import numpy as np

from shail.runs.evaluation import Judge, Player
from shail.runs.progress import Progress
from shail.runs.run import Run
from shail.simulation.actors import ExpertFunction, find_expert
from shail.simulation.budget import Budget


def judge_run(
    run: Run, judge: Judge, expert: str | ExpertFunction | None, progress: Progress, deadline: float
) -> None:
    """Fill in the run's results and replays, sharing out the time that is left."""

    def share(stage: str, part: float) -> Budget:
        now = time.monotonic()
        progress.stage, progress.budget = stage, Budget(deadline=now + (deadline - now) * part)
        return progress.budget

    episodes = run.settings.eval_episodes
    players: dict[str, Player] = {"policy": run.policy}
    if not np.array_equal(run.il.weights, run.policy.weights):
        players["il"] = run.il
    if expert:
        players["expert"] = find_expert(expert, run.settings.environment)
        judge.draw_test_pairs(expert, episodes, share("drawing test pairs", 0.2))
    results = judge.compare(players, episodes, share("judging", 0.8))
    run.summary.results.update(results)
    for index, (who, player) in enumerate(players.items()):
        budget = share("recording", 1 / (len(players) - index))
        if replay := judge.replay(player, results[who].episodes, budget):
            run.replays[who] = replay
    if "il" not in players:  # The policy is cloning's own, so it was judged for both.
        run.summary.results["il"] = copy(run.summary.results["policy"])
        if "policy" in run.replays:
            run.replays["il"] = run.replays["policy"]
