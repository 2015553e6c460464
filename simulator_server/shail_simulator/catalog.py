"""From the names that an operator lists to the worlds that a server hosts."""

import io
import pickle
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace

from msgspec import structs

from shail_protocol.errors import ShailError, UnknownNameError
from shail_protocol.extras import needing
from shail_protocol.plugins import blamed_on, load_code, names_code
from shail_simulator.adapters.options import without_values
from shail_simulator.simulation import Simulation
from shail_simulator.world import Builder, World


def find_builders(names: Sequence[str], options: Mapping[str, str]) -> dict[str, Builder]:
    """The named environments, or all the built-in ones. `options` are the operator's defaults."""
    if not names:
        from shail_simulator.domains import DOMAINS

        names = list(DOMAINS)
    return {name: _find_builder(name, options) for name in names}


def sent_builder(name: str, parcel: bytes, options: Mapping[str, str]) -> Builder:
    """`parcel` is a pickle, so it must come from the process that started this one."""
    file = io.BytesIO(parcel)
    with blamed_on(name):
        sys.path += [folder for folder in pickle.load(file) if folder not in sys.path]
        simulator = pickle.load(file)
    return _object_builder(name, simulator, options)


def _object_builder(name: str, simulator: object, options: Mapping[str, str]) -> Builder:
    if isinstance(simulator, Simulation):
        from shail_simulator.adapters.callbacks import simulation_builder

        return simulation_builder(name, simulator, options)
    if not callable(simulator):
        raise ShailError(
            f"{name} is a {type(simulator).__name__}. Name a shail_simulator.Simulation, or a "
            "function that makes a Gymnasium environment."
        )
    with needing("gym", "A Gymnasium environment"):
        from shail_simulator.adapters.gym import spec_builder
        from shail_simulator.adapters.gym_functions import spec_of
    return spec_builder(name, spec_of(name, simulator), options)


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
        return _object_builder(name, load_code(name), options)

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
