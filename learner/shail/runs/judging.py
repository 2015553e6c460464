"""The last stage of a training: measuring the policy, cloning and the expert."""

import time
from copy import copy

from shail.common.storage import to_json
from shail.runs.evaluation import Judge, Player
from shail.runs.progress import Progress
from shail.runs.run import Run
from shail.simulation.actors import ExpertFunction, find_expert
from shail.simulation.budget import Budget
from shail.simulation.simulator import EndlessEpisode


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
    if to_json([run.il.model, run.il.spreads]) != to_json([run.policy.model, run.policy.spreads]):
        players["il"] = run.il
    if expert:
        players["expert"] = find_expert(expert, run.settings.environment)
        judge.draw_test_pairs(expert, episodes, share("drawing test pairs", 0.2))
    try:
        results = judge.compare(players, episodes, share("judging", 0.8))
    except EndlessEpisode:
        run.summary.results.update(policy=judge.accuracies(run.policy), il=judge.accuracies(run.il))
        run.summary.results["policy"].endless = True
        raise
    run.summary.results.update(results)
    if judge.shaping and judge.score:  # What a function reads is known only once it has run.
        run.summary.shaping_is_score = judge.shaping.shares_inputs_with(judge.score)
    kept = judge.episodes_to_keep(results["policy"])
    for index, (who, player) in enumerate(players.items()):
        budget = share("recording", 1 / (len(players) - index))
        if results[who].episodes and (replay := judge.replay(player, kept, budget)):
            run.replays[who] = replay
    if "il" not in players:  # The policy is cloning's own, so it was judged for both.
        run.summary.results["il"] = copy(run.summary.results["policy"])
        if "policy" in run.replays:
            run.replays["il"] = run.replays["policy"]
