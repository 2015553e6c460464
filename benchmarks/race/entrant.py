"""shail's run of one heat: `shail.train` on a row of the suite, with each champion scored."""

from collections.abc import Iterator
from functools import partial
from importlib import import_module
from pkgutil import walk_packages

import shail
from race.referee import Finished, Heat, Referee
from shail import solvers
from shail.problem import Found, Problem
from suite.rows import ROWS


def refereed(solve: solvers.Solver, referee: Referee, problem: Problem) -> Iterator[Found]:
    """A champion is charged all the steps so far, those of its contest too."""
    champion = None
    for found in solve(problem):
        if found.weights is not champion or referee.is_late:
            champion = found.weights
            referee.judge(problem.budget.steps, problem.policy(champion).predict)
        yield found
    raise Finished


def main() -> None:
    heat = Heat.read()
    row, shown = ROWS[heat.task], heat.demonstrations
    for package in map(import_module, ("shail.fitting", "shail.solvers")):
        for module in walk_packages(package.__path__, f"{package.__name__}."):
            import_module(module.name)  # Imports count for nobody, so none may wait for its use.
    limit = row.max_steps if heat.contestant == "shail" else None
    with shail.connect(f"gym:{heat.environment}", timeout=600) as sim:
        demos = shail.Demonstrations(
            shown["observation"], shown["action"], shown["episode"], sim=sim
        )
        train = partial(shail.train, sim, demos, row.shaping, eval_episodes=0, progress=False)
        with Referee(heat) as referee:
            solvers.METHODS["shail"] = partial(refereed, solvers.METHODS["shail"], referee)
            train(max_steps=limit, history=row.history, seed=heat.seed, **row.flags)


if __name__ == "__main__":
    main()
