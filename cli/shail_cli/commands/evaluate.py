from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from shail_cli.imports import heavy_imports
from shail_cli.options import (
    Address,
    Columns,
    EnvOptions,
    Horizon,
    Json,
    Sheet,
    SkipIncomplete,
    TestDemos,
    Timeout,
    Workers,
    parse_pairs,
)
from shail_protocol import REPLY_SECONDS


def evaluate(
    folders: Annotated[
        list[Path],
        Argument(metavar="RUN...", help="A run folder, or several to compare with the first."),
    ],
    episodes: Annotated[int | None, Option(min=1, help="By default as many as in the run.")] = None,
    sample: Annotated[
        bool | None, Option("--sample/--greedy", help="How to act. By default as in the run.")
    ] = None,
    test_demos: TestDemos = None,
    columns: Columns = None,
    sheet: Sheet = None,
    skip_incomplete: SkipIncomplete = False,
    env: Annotated[str | None, Option(help="The environment. By default the run's own.")] = None,
    env_option: EnvOptions = None,
    seed: Annotated[int | None, Option(min=0, help="By default the run's own.")] = None,
    horizon: Horizon = None,
    simulator: Address = None,
    workers: Workers = 1,
    timeout: Timeout = REPLY_SECONDS,
    as_json: Json = False,
) -> None:
    """Measure a trained policy on episodes that training never saw, or compare several."""
    with heavy_imports():
        from shail.settings import load_settings
        from shail.simulation.launch import Launch
        from shail_cli.inheriting import inherited_environment, inherited_options

    settings = load_settings(folders[0])
    name = env or inherited_environment(settings, simulator)
    options = inherited_options(settings, parse_pairs("--env-option", env_option))
    with Launch([name], simulator, timeout, options, workers) as launch:
        with heavy_imports():
            import shail
            from shail.runs.comparison import compare
            from shail.runs.evaluation import evaluate as measure
            from shail.simulation.budget import Budget
            from shail_cli.loading import read_demonstrations
            from shail_cli.output import print_json, print_results, say
            from shail_cli.progress import pace, showing

        runs = {str(folder): shail.load_run(folder) for folder in folders}
        run = runs[str(folders[0])]
        if not settings.environment.open_ended:
            horizon = horizon or settings.environment.horizon
        sim, budget = shail.Simulator(launch, name, options, horizon), Budget()
        held_out = read_demonstrations(
            test_demos,
            sim,
            columns,
            like=run.demonstrations,
            sheet=sheet,
            skip_incomplete=skip_incomplete,
        )
        length = run.summary.results["policy"].episode_length or settings.environment.horizon
        expected = (episodes or settings.eval_episodes) * length * len(runs)
        how: dict[str, Any] = {"sample": sample, "seed": seed, "test_demos": held_out}
        with showing(lambda: f"evaluating{pace(budget, expected)}"):
            if len(folders) > 1:
                results = compare(sim, runs, episodes, **how, budget=budget)
            else:
                results = {settings.method: measure(sim, run, episodes, **how, budget=budget)}
    if as_json:
        print_json(results if len(folders) > 1 else results[settings.method])
        return
    print_results(results)
    if len(runs) > 1:
        say(f"Differences are paired. The episodes, shaping and score are those of {folders[0]}.")
