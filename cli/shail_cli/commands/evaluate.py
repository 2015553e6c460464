from typing import Annotated

from typer import Option

from shail_cli.imports import heavy_imports
from shail_cli.options import (
    Address,
    Columns,
    EnvOptions,
    Horizon,
    Json,
    RunFolder,
    TestDemos,
    Timeout,
    Workers,
    parse_pairs,
)
from shail_protocol import REPLY_SECONDS


def evaluate(
    folder: RunFolder,
    episodes: Annotated[int | None, Option(min=1, help="By default as many as in the run.")] = None,
    sample: Annotated[
        bool | None, Option("--sample/--greedy", help="How to act. By default as in the run.")
    ] = None,
    test_demos: TestDemos = None,
    columns: Columns = None,
    env: Annotated[str | None, Option(help="The environment. By default the run's own.")] = None,
    env_option: EnvOptions = None,
    seed: Annotated[int | None, Option(min=0, help="By default the run's own.")] = None,
    horizon: Horizon = None,
    simulator: Address = None,
    workers: Workers = 1,
    timeout: Timeout = REPLY_SECONDS,
    as_json: Json = False,
) -> None:
    """Measure a trained policy on episodes that training never saw."""
    with heavy_imports():
        from shail.settings import load_settings
        from shail.simulation.launch import Launch
        from shail_cli.inheriting import inherited_environment, inherited_options

    settings = load_settings(folder)
    name = env or inherited_environment(settings, simulator)
    options = inherited_options(settings, parse_pairs("--env-option", env_option))
    with Launch([name], simulator, timeout, options, workers) as launch:
        with heavy_imports():
            import shail
            from shail.runs.evaluation import evaluate as measure
            from shail.simulation.budget import Budget
            from shail_cli.loading import read_demonstrations
            from shail_cli.output import print_json, print_results
            from shail_cli.progress import pace, showing

        run = shail.load_run(folder)
        if not settings.environment.open_ended:
            horizon = horizon or settings.environment.horizon
        sim, budget = shail.Simulator(launch, name, options, horizon), Budget()
        held_out = read_demonstrations(test_demos, sim, columns, like=run.demonstrations)
        length = run.summary.results["policy"].episode_length or settings.environment.horizon
        expected = (episodes or settings.eval_episodes) * length
        with showing(lambda: f"evaluating{pace(budget, expected)}"):
            result = measure(
                sim, run, episodes, sample=sample, seed=seed, test_demos=held_out, budget=budget
            )
    if as_json:
        print_json(result)
    else:
        print_results({settings.method: result})
