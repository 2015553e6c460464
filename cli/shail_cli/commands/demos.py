from pathlib import Path
from typing import Annotated

from typer import Option

from shail.common.arguments import name_or_code
from shail_cli.options import (
    Address,
    Env,
    EnvOptions,
    Expert,
    Force,
    Horizon,
    Json,
    Seed,
    Timeout,
    parse_pairs,
)
from shail_protocol import REPLY_SECONDS


def demos(
    env: Env,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE.csv", help="Where to write.")],
    pairs: Annotated[int, Option(min=1, help="How many state-action pairs.")] = 100,
    expert: Expert = None,
    env_option: EnvOptions = None,
    horizon: Horizon = None,
    seed: Seed = 0,
    simulator: Address = None,
    timeout: Timeout = REPLY_SECONDS,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Write a simulated expert's demonstrations to a CSV file."""
    from shail.simulation.launch import Launch

    options = parse_pairs("--env-option", env_option)
    with Launch([env], simulator, timeout, options) as launch:
        from shail.common.storage import refuse_to_overwrite
        from shail.simulation.budget import Budget
        from shail.simulation.simulator import Simulator
        from shail_cli.output import print_json, say
        from shail_cli.progress import pace, showing

        refuse_to_overwrite(output, force)
        sim, budget = Simulator(launch, env, options, horizon), Budget()
        with showing(lambda: f"demonstrating{pace(budget, pairs)}"):
            found = sim.demonstrate(pairs, name_or_code(expert), seed, tick=budget.spend)
            found.save(output, sim.environment, force)
    expert = expert or str(found.expert)
    if as_json:
        print_json({"env": env, "expert": expert, "pairs": pairs, "file": str(output)})
    else:
        say(f"Wrote {pairs:,} simulated pairs of {env} {expert} to {output}")
