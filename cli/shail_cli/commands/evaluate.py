from typing import Annotated

from typer import Option

from shail_cli.options import Address, EnvOptions, Json, RunFolder, Timeout, parse_pairs
from shail_protocol import REPLY_SECONDS


def evaluate(
    folder: RunFolder,
    episodes: Annotated[int | None, Option(min=1, help="By default as many as in the run.")] = None,
    sample: Annotated[
        bool, Option("--sample", help="Draw actions from their probabilities.")
    ] = False,
    seed: Annotated[int | None, Option(min=0, help="By default the run's own.")] = None,
    env_option: EnvOptions = None,
    simulator: Address = None,
    timeout: Timeout = REPLY_SECONDS,
    as_json: Json = False,
) -> None:
    """Measure a trained policy on episodes that training never saw."""
    from shail.launch import Launch
    from shail.settings import Settings
    from shail.storage import read_json

    settings = read_json(folder / "settings.json", Settings)
    name, options = settings.environment.name, parse_pairs("--env-option", env_option)
    with Launch([name], simulator, timeout) as launch:
        import shail
        from shail.budget import Budget
        from shail_cli.output import pace, print_json, print_results, say, showing

        run, measure = shail.load_run(folder), shail.evaluate
        sim, budget = shail.Simulator(launch, name, settings.options | options), Budget()
        length = run.summary.results["policy"].episode_length or settings.environment.horizon
        expected = (episodes or settings.eval_episodes) * length
        with showing(lambda: f"evaluating{pace(budget, expected)}"):
            result = measure(sim, run, episodes, sample=sample, seed=seed, budget=budget)
    if as_json:
        print_json(result)
    else:
        print_results({settings.method: result})
        say(f"{result.episodes:,} episodes of {name}; ± is a 95% confidence interval.")
