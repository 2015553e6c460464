"""Between the actor as it is trained, and the problem's own terms.

Each form has the actor to `start` from, the `view` of the inputs that it takes, and the ways back:
a `candidate` that acts as it does, and a feasible `proposal` near that.
"""

import numpy as np

from shail.fitting.baseline import Candidate
from shail.fitting.basis import standardisation
from shail.fitting.compiling import single
from shail.fitting.networks import (
    Network,
    Scaling,
    clone,
)
from shail.policies.models import NetworkModel
from shail.solvers.default.contest import Contest
from shail.solvers.default.linear import WhitenedSpace
from shail.solvers.default.network import feasible_network
from shail_protocol.episodes import Floats


class NetworkActor:
    def __init__(self, contest: Contest) -> None:
        self._problem = problem = contest.survey.problem
        examples, champion = problem.baseline.examples, contest.champion.weights
        played = contest.survey.states(examples.inputs.shape[1])
        shown = examples.inputs[:: 1 + len(examples) // len(played)]
        self._scaling = Scaling(*standardisation(np.vstack([played, shown])))
        if isinstance(champion, NetworkModel):
            self.start = self._scaling.network(champion, problem.distribution)
        else:
            self.start = clone(examples, self._scaling, problem.baseline.network.steps, problem.rng)

    def view(self, inputs: Floats) -> Floats:
        return self._scaling(inputs)

    def candidate(self, actor: Network) -> Candidate:
        return self._scaling.model(actor, self._problem.distribution)

    def proposal(self, actor: Network) -> Candidate | None:
        model = self._scaling.model(actor, self._problem.distribution)
        return feasible_network(self._problem, model, self._scaling)


class LinearActor:
    def __init__(self, contest: Contest) -> None:
        self._basis, self._space = contest.survey.problem.basis, WhitenedSpace(contest.survey)
        member = self._space.member(contest.champion.weights)
        simplest = self._space.admissible.project(0 * member, member)
        self.start = Network(single(simplest), ())

    def view(self, inputs: Floats) -> Floats:
        return self._space.whitening.inputs(self._basis(inputs))[:, :-1]

    def candidate(self, actor: Network) -> Candidate:
        return self._space.restore(actor.weights.astype(np.float64))

    def proposal(self, actor: Network) -> Candidate | None:
        return self._space.proposal(actor.weights.astype(np.float64))
