"""From the names that an operator lists to the worlds that a server hosts."""

from collections.abc import Mapping, Sequence

from shail_protocol.errors import UnknownNameError
from shail_simulator.domains import DOMAINS
from shail_simulator.world import Builder


def find_builders(names: Sequence[str], options: Mapping[str, str]) -> dict[str, Builder]:
    """The named environments, or all the built-in ones. `options` are the operator's defaults."""
    for name in names:
        if name not in DOMAINS:
            raise UnknownNameError.among("environment", name, DOMAINS)
    return {name: DOMAINS[name] for name in names or DOMAINS}
