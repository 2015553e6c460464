"""The built-in domains. To add one, write its module and give it a line here."""

from collections.abc import Callable, Mapping

from shail_simulator.domain import Domain
from shail_simulator.domains import cartpole, driving, handwriting

DOMAINS: dict[str, Callable[[Mapping[str, str]], Domain]] = {
    "driving": driving.build,
    "cartpole": cartpole.build,
    "handwriting": handwriting.build,
}
