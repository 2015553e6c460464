"""The built-in domains. To add one, write its module and give it a line here."""

from shail_simulator.domains import cartpole, driving, handwriting
from shail_simulator.world import Builder

DOMAINS: dict[str, Builder] = {
    "driving": driving.build,
    "cartpole": cartpole.build,
    "handwriting": handwriting.build,
}
