"""From the names that an operator lists to the worlds that a server hosts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from msgspec import structs

from shail_protocol.errors import UnknownNameError
from shail_protocol.extras import needing
from shail_protocol.plugins import names_code
from shail_simulator.adapters.options import without_values
from shail_simulator.world import Builder, World


def find_builders(names: Sequence[str], options: Mapping[str, str]) -> dict[str, Builder]:
    """The named environments, or all the built-in ones. `options` are the operator's defaults."""
    if not names:
        from shail_simulator.domains import DOMAINS

        names = list(DOMAINS)
    return {name: _find_builder(name, options) for name in names}


def _find_builder(name: str, options: Mapping[str, str]) -> Builder:
    # Each kind imports only what it needs: Numba and Gymnasium both take a while.
    if name.startswith("gym:"):
        with needing("gym", "A Gymnasium environment"):
            from shail_simulator.adapters.gym import gym_builder
        return gym_builder(name, options)
    if name.startswith("dm:"):
        with needing("dm-env-rpc", "A dm_env_rpc server"):
            from shail_simulator.adapters.dm import dm_builder
        return dm_builder(name, options)
    if names_code(name):
        from shail_simulator.adapters.callbacks import simulation_builder

        return simulation_builder(name, options)

    from shail_simulator.domains import DOMAINS

    if name not in DOMAINS:
        raise UnknownNameError.among(
            "environment", name, [*DOMAINS, "gym:ID", "dm:HOST:PORT", "module:name"]
        )

    def build(asked: Mapping[str, str]) -> World:
        domain = DOMAINS[name]({**options, **asked})
        shown = without_values(domain.environment.options, options)
        return replace(domain, environment=structs.replace(domain.environment, options=shown))

    return build
