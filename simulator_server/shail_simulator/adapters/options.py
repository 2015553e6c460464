"""Options that reach other people's code: who may set them, and who may see them."""

from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache

from shail_protocol.environment import Option
from shail_protocol.errors import ShailError
from shail_simulator.options import parse, require_known
from shail_simulator.world import Builder, World


def builder(
    build: Builder, operator: Mapping[str, str], free: Mapping[str, str] | None = None
) -> Builder:
    """Calls `build` with the options in force, once for each set of them, since that may be slow.

    `free` are values that any client may ask for.
    """
    cached = lru_cache(maxsize=32)(lambda options: build(dict(options)))

    def build_for(client: Mapping[str, str]) -> World:
        granted = {**operator, **dict((free or {}).items() & client.items())}
        return cached(tuple(permitted(granted, client).items()))

    return build_for


def permitted(operator: Mapping[str, str], client: Mapping[str, str]) -> dict[str, str]:
    """The options in force. Text could name a module or a file, so a client may only change the
    operator's options, and only to numbers, true and false."""
    require_known(client, operator)
    for key, text in client.items():
        if text != operator[key] and not isinstance(parse(text), int | float):
            raise ShailError(
                f"Give {key} a number, true or false: "
                "text can be set only with `shail serve --env-option`."
            )
    return {**operator, **client}


def hidden_options(names: Collection[str]) -> tuple[Option, ...]:
    """Options as clients see them, with no value, since that may be a secret."""
    return without_values(tuple(map(Option, names)), names)


def without_values(options: Iterable[Option], names: Iterable[str]) -> tuple[Option, ...]:
    """The options, with no default for those that have these names."""
    hidden = set(names)
    return tuple(
        Option(option.name, option.about or "set on the server")
        if option.name in hidden
        else option
        for option in options
    )
