"""The last stage of a training: measuring the policy, cloning and the expert."""

import time
from copy import copy

from shail.common.storage import to_json
from shail.runs.evaluation import Judge, Player
from shail.runs.progress import Progress
from shail.runs.replays import SOURCE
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
    everyone = {"policy": run.policy, "il": run.il} | ({SOURCE: run.source} if run.source else {})
    firsts: dict[bytes, str] = {}  # Policies that are alike are judged once.
    twins = {
        who: firsts.setdefault(to_json([p.model, p.spreads]), who) for who, p in everyone.items()
    }
    players: dict[str, Player] = {who: everyone[who] for who in firsts.values()}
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
    for who, twin in twins.items():
        run.summary.results[who] = copy(run.summary.results[twin])
        if twin in run.replays:
            run.replays[who] = run.replays[twin]
