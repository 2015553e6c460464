"""From demonstrations and a shaping reward to a run: fit, search, then judge."""

import time
from collections.abc import Sequence
from contextlib import nullcontext
from math import inf

from msgspec.structs import replace
from threadpoolctl import threadpool_limits

from shail.asking.loop import Asking
from shail.build_problem import build_problem
from shail.common.arguments import label_of, require_kind
from shail.common.signals import first_stop_noted
from shail.data.demonstrations import Demonstrations
from shail.policies.forbidden import obeying
from shail.problem import Problem
from shail.rewards.reward import RewardFunction, shaping_reward
from shail.runs.diagnosis import diagnose, unfinished
from shail.runs.diagnosis.case import Changes
from shail.runs.evaluation import Judge, require_same_task
from shail.runs.interrupts import Interrupted, Unfinished
from shail.runs.judging import judge_run
from shail.runs.progress import Progress
from shail.runs.recorded import may_recall
from shail.runs.replays import PLAYERS
from shail.runs.run import Result, Run, Summary
from shail.runs.status import showing_progress
from shail.runs.trees import search_share, with_tree
from shail.settings import DEFAULT, Settings, choose_score, default_episodes
from shail.simulation.actors import ExpertFunction
from shail.simulation.budget import Budget, BudgetSpent
from shail.simulation.simulator import EndlessEpisode, Simulator
from shail.simulation.units import require_same_units
from shail.solvers import Solver, UserSolver, find_solver
from shail_protocol.errors import ShailError, SimulatorError

SEARCH_SHARE = 0.75
"""The share of `max_seconds` after which the search stops, so that judging fits in the rest."""


def train(
    sim: Simulator,
    demos: Demonstrations,
    shaping: str | RewardFunction | None = None,
    *,
    score: str | None = None,
    expert: str | ExpertFunction | None = None,
    ask: int = 0,
    test_demos: Demonstrations | None = None,
    method: str | UserSolver = "shail",
    slack: float = DEFAULT.slack,
    reference: str = DEFAULT.reference,
    features: str = DEFAULT.features,
    policy: str = DEFAULT.policy,
    leaves: int = DEFAULT.leaves,
    never: str | Sequence[str] | None = None,
    drop_forbidden: bool = False,
    history: int = DEFAULT.history,
    updates_per_step: float | None = None,
    act: str = DEFAULT.act,
    action_delay: int = DEFAULT.action_delay,
    action_repeat: int = DEFAULT.action_repeat,
    max_steps: int | None = None,
    max_seconds: float | None = None,
    eval_episodes: int | None = None,
    start_from: Run | None = None,
    any_units: bool = False,
    seed: int = 0,
    progress: Progress | bool = True,
) -> Run:
    """The policy with the highest shaping value among those that still fit the demonstrations.

    The arguments are the flags of `shail train`, and take functions where those take
    `module:function`. Ctrl-C and a failed simulator raise errors whose `run` is the best so far.
    Unless `never` is given, the rules of `start_from` go on holding.
    """
    require_kind("sim", sim, Simulator)
    require_kind("demos", demos, Demonstrations)
    require_kind("test_demos", demos if test_demos is None else test_demos, Demonstrations)
    is_shown = progress is True
    progress = progress if isinstance(progress, Progress) else Progress()
    started, environment = time.monotonic(), sim.environment
    reward, solver = shaping_reward(shaping, environment), find_solver(method)
    expert = expert or demos.expert
    if not expert and len(environment.experts) == 1:
        expert = environment.experts[0].name
    expert_name = expert if isinstance(expert, str) else None
    score, score_per_step = choose_score(environment, expert_name, score)
    if start_from is not None:
        require_kind("start_from", start_from, Run)
        require_same_task(start_from.policy, environment)
        never = start_from.policy.never if never is None else never
    for pairs in filter(None, (demos, test_demos)):
        pairs.require_fit(environment)
    rules = (never,) if isinstance(never, str) else tuple(never or ())
    demos = obeying(demos, rules, environment, drop_forbidden)
    settings = Settings(
        environment=environment,
        options=sim.options,
        method=method if isinstance(method, str) else label_of(method),
        shaping=None if callable(shaping) else reward.text,
        score=score,
        score_per_step=score_per_step,
        expert=expert_name,
        had_test_demos=test_demos is not None,
        columns=demos.columns,
        demonstrated_pairs=len(demos),
        any_units=any_units,
        ask=ask,
        slack=slack,
        reference=reference,
        features=features,
        policy=policy,
        leaves=leaves,
        never=rules,
        drop_forbidden=drop_forbidden,
        history=history,
        updates_per_step=updates_per_step,
        act=act,
        action_delay=action_delay,
        action_repeat=action_repeat,
        max_steps=max_steps,
        max_seconds=max_seconds,
        eval_episodes=default_episodes(environment) if eval_episodes is None else eval_episodes,
        seed=seed,
    )
    settings.require_method_fits()
    if not any_units:
        require_same_units(sim, [demos, test_demos], seed)
    recalled = None
    if start_from and may_recall(start_from.settings, settings):
        recalled = start_from.training_episodes()
    held_out = test_demos and settings.retime(test_demos)
    seconds = inf if max_seconds is None else max_seconds
    arguments = {"shaping": shaping, "expert": expert, "method": method}
    code: Changes = {name: value for name, value in arguments.items() if callable(value)}

    # BLAS rounds differently on more threads, and a seed must fix the policy on any machine size.
    with threadpool_limits(1), showing_progress(progress) if is_shown else nullcontext():
        asking = Asking(sim, demos, reward, settings, expert, solver, start_from)
        asking.run(progress, started + SEARCH_SHARE * seconds / 2)
        demos, settings = asking.demos, replace(settings, demonstrated_pairs=len(asking.demos))
        judge = Judge(sim, settings, reward, seed, settings.retime(demos), held_out)
        progress.stage = "fitting the demonstrations"
        with first_stop_noted(lambda: setattr(progress, "stopped_by", "interrupt")):
            problem = build_problem(sim, judge.training_pairs, reward, settings, asking.start)
        if recalled:
            problem.recall(recalled)
        share, steps_left = search_share(settings), settings.step_limit - asking.steps
        problem.budget = Budget(share * steps_left, started + share * SEARCH_SHARE * seconds)

        def cut_short(cause: str) -> Run:
            """The run so far, with only such results as need no simulator."""
            progress.stopped_by = cause
            run = _unjudged_run(problem, progress, judge, demos, started)
            if policy == "tree":
                run = with_tree(run, problem, progress, may_play=False)
            asking.account(run.summary)
            run.summary.results.update(
                policy=judge.accuracies(run.policy), il=judge.accuracies(run.il)
            )
            run.summary.verdict = unfinished(run, code)
            return run

        run = None
        try:
            search(problem, asking.final_solver, progress)
            run = _unjudged_run(problem, progress, judge, demos, started)
            if policy == "tree":
                problem.budget.max_steps = steps_left
                problem.budget.deadline = started + SEARCH_SHARE * seconds
                run = with_tree(run, problem, progress, may_play=True)
            asking.account(run.summary)
            judge_run(run, judge, expert, progress, max(started + seconds, time.monotonic() + 0.5))
            progress.stage, trained = "finding a verdict", progress.best
            assert trained is not None
            verdict = diagnose(run, problem, trained, judge.score, code, started + seconds)
            run.summary.verdict = verdict
        except KeyboardInterrupt:
            if progress.best is None:
                raise
            raise Interrupted(cut_short("interrupt")) from None
        except ShailError as error:
            if run and isinstance(error, EndlessEpisode):
                run.summary.stopped_by, run.summary.verdict = "error", unfinished(run, code)
                raise Unfinished(str(error), run) from None
            lost = isinstance(error, SimulatorError)
            if progress.best is None or not (lost or progress.curve or asking.asked):
                raise  # A faulty reward that stops the search at once leaves nothing worth keeping.
            run = cut_short("simulator_error" if lost else "error")
            raise Unfinished(str(error), run) from error.__cause__
    run.summary.seconds = time.monotonic() - started
    return run


def search(problem: Problem, solver: Solver, progress: Progress) -> None:
    """Run a solver until it ends or reaches a limit, and note in `progress` what it finds."""
    progress.stage, progress.budget = "searching", problem.budget
    try:
        findings = solver(problem)
        while True:
            progress.best, value = next(findings)
            if value is not None:
                progress.curve.append((problem.budget.steps, value))
            if progress.stopped_by == "interrupt":
                raise KeyboardInterrupt
    except StopIteration as end:  # A solver may return why it stopped.
        progress.stopped_by = end.value or "converged"
    except BudgetSpent as limit:
        progress.stopped_by = str(limit)


def _unjudged_run(
    problem: Problem, progress: Progress, judge: Judge, demos: Demonstrations, started: float
) -> Run:
    settings, fits = judge.settings, problem.fits
    if progress.best is None:
        raise ShailError(
            f"{settings.method} found no feasible policy (it stopped by: {progress.stopped_by}). "
            "Raise --slack or the limits, or use --method shail."
        )
    policy, il = problem.policy(progress.best), problem.acting
    log_likelihood = problem.baseline.log_likelihood(progress.best)
    floor = problem.baseline.floor(progress.best)
    summary = Summary(
        env=settings.environment.name,
        method=settings.method,
        pairs=len(problem.pairs),
        seed=settings.seed,
        shaping=problem.shaping.text,
        shaping_is_score=bool(judge.score and problem.shaping.shares_inputs_with(judge.score)),
        acts="sample" if policy.sample else "greedy",
        reference=fits.reference,
        log_likelihood=log_likelihood,
        best_log_likelihood=max(fits.best_log_likelihood, log_likelihood),
        floor=floor,
        feasible=log_likelihood >= floor,
        simulator_steps=problem.budget.steps,
        seconds=time.monotonic() - started,
        stopped_by=progress.stopped_by,
        curve=progress.curve,
        policy=policy.model.kind,
        charged_early_endings=problem.charges_early_endings,
        results={who: Result() for who in PLAYERS},
    )
    return Run(policy, il, demos, settings, summary, {}, recorded=problem.recorded)
