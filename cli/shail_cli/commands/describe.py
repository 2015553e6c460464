from typing import TYPE_CHECKING, Annotated

from typer import Argument

from shail_cli.options import Address, EnvOptions, Json, Timeout, parse_pairs
from shail_protocol import REPLY_SECONDS
from shail_protocol.errors import listing

if TYPE_CHECKING:
    from shail_protocol.actions import ActionLayout, ActionPart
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
        parts = found.action_parts
        actions = _counted(len(parts), "part") if parts else str(len(found.actions))
        actions = "candidates" if found.candidates else actions
        grid.add_row(found.name, str(len(found.features)), actions, found.about)
    out.print(grid)
    return say("`shail describe ENV` says more.")


def _print_details(environment: Environment, options: dict[str, str]) -> None:
    from shail_cli.output import out, say, table

    say(f"{environment.name}: {environment.about}\n")
    features = [f"{f.name} ({f.alias})" if f.alias else f.name for f in environment.features]
    out.print(f"{_counted(len(features), 'feature')}: {listing(features, 200)}")
    if environment.left_out:
        out.print(f"Left out, since they are no numbers: {listing(environment.left_out)}")
    space = environment.action_space
    if environment.candidates:
        attributes = listing((attribute.name for attribute in environment.candidates), 200)
        out.print(f"An action is one of a list of candidates, each with: {attributes}")
    elif space.is_single_choice:
        out.print(f"{space.logits} actions: {_values(space.parts[0])}")
    else:
        out.print(
            f"An action has {_counted(len(space.parts), 'part')}. "
            f"A policy returns it as {_form(space.native_layout)}."
        )
    if environment.legal and not environment.candidates:
        say("Some choices are illegal at times.")
    if environment.open_ended:
        say(
            f"Episodes have no time limit. One that outruns {environment.horizon:,} steps is an "
            "error, unless you give --horizon."
        )
    else:
        say(f"An episode has at most {environment.horizon} steps.")
    sections = {
        "part": [(part.name, _values(part)) for part in environment.action_parts],
        "signal": [(s.name, "score only: " * s.score_only + s.about) for s in environment.signals],
        "expert": [(expert.name, expert.about) for expert in environment.experts],
        "shaping": [(shaping.name, shaping.expression) for shaping in environment.shapings],
        "option": [
            (
                f"{o.name}={text}" if (text := options.get(o.name, o.default_value)) else o.name,
                o.about,
            )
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


def _values(part: ActionPart) -> str:
    """What a file of demonstrations may hold for it."""
    if part.choices:
        pairs = zip(part.choices, part.values.tolist(), strict=True)
        return listing(
            (name if name in (str(n), f"{n:g}") else f"{name} ({n})" for name, n in pairs), 200
        )
    kind = "a real number" if part.kind == "REAL" else "a whole number"
    low, high = (f"{bound + 0:.{7 if part.kind == 'REAL' else 16}g}" for bound in part.bounds)
    if part.low is None:
        return kind if part.high is None else f"{kind} up to {high}"
    return f"{kind} from {low} " + ("up" if part.high is None else f"to {high}")


def _form(layout: ActionLayout) -> str:
    """Such as {move: float32[2], fire: int64}."""
    if layout.kind == "TUPLE":
        return f"({listing(map(_form, layout.items))})"
    if layout.kind == "DICT":
        return f"{{{listing(f'{item.key}: {_form(item)}' for item in layout.items)}}}"
    return f"{layout.dtype}{list(layout.shape) or ''}"


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
