from typing import TYPE_CHECKING, Annotated

from typer import Argument

from shail_cli.options import Address, EnvOptions, Json, Timeout, parse_pairs
from shail_protocol import REPLY_SECONDS
from shail_protocol.errors import listing

if TYPE_CHECKING:
    from shail_protocol.environment import Environment


def describe(
    env: Annotated[str | None, Argument(metavar="[ENV]", help="By default, list them all.")] = None,
    env_option: EnvOptions = None,
    simulator: Address = None,
    timeout: Timeout = REPLY_SECONDS,
    as_json: Json = False,
) -> None:
    """Show an environment's features, actions, signals and experts."""
    from shail.simulation.launch import Launch

    options = parse_pairs("--env-option", env_option)
    with Launch([env] if env else [], simulator, timeout, options) as launch:
        from shail_cli.output import out, print_json, say, table

        if env:
            environment = launch.describe(env, options)
            return print_json(environment) if as_json else _print_details(environment, options)
        environments = launch.client.describe()
    if as_json:
        return print_json({"environments": environments})
    grid = table("environment", "features", "actions", "")
    for found in environments:
        grid.add_row(found.name, str(len(found.features)), str(len(found.actions)), found.about)
    out.print(grid)
    return say("`shail describe ENV` says more.")


def _print_details(environment: Environment, options: dict[str, str]) -> None:
    from shail_cli.output import out, say, table

    actions = [
        name if name == str(number) else f"{name} ({number})"
        for number, name in enumerate(environment.actions, environment.first_action)
    ]
    say(f"{environment.name}: {environment.about}\n")
    features = environment.feature_names
    out.print(f"{len(features)} feature{'s' * (len(features) > 1)}: {listing(features, 200)}")
    out.print(f"{len(actions)} actions: {listing(actions, 200)}")
    say(f"An episode has at most {environment.horizon} steps.")
    sections = {
        "signal": [(s.name, "score only: " * s.score_only + s.about) for s in environment.signals],
        "expert": [(expert.name, expert.about) for expert in environment.experts],
        "shaping": [(shaping.name, shaping.expression) for shaping in environment.shapings],
        "option": [
            (f"{o.name}={options.get(o.name, o.default_value)}", o.about)
            for o in environment.options
        ],
    }
    for title, rows in sections.items():
        if rows:
            grid = table(title, "")
            grid.show_edge = False
            for row in rows:
                grid.add_row(*row)
            out.print("", grid)
