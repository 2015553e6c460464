"""Turn demonstrations and a shaping reward into the problem that a solver is given."""

import numpy as np
from scipy.sparse.linalg import spsolve

from shail.data.candidates import Lists
from shail.data.demonstrations import Demonstrations, episode_starts
from shail.fitting.baseline import Baseline, fit_baseline
from shail.fitting.basis import require_room
from shail.fitting.likelihood import Pairs
from shail.fitting.lists import ListPairs
from shail.policies.candidates import scorer_inputs
from shail.policies.demonstrated import demonstrated_inputs
from shail.policies.distributions import Distribution
from shail.policies.encoding import Encoding
from shail.policies.history import History
from shail.policies.models import NetworkModel
from shail.policies.policy import Policy
from shail.policies.rules import Rules
from shail.problem import Problem
from shail.rewards.reward import Reward
from shail.runs.replays import Replay
from shail.runs.run import Run
from shail.settings import Settings
from shail.simulation.simulator import Simulator
from shail_protocol.environment import Environment
from shail_protocol.episodes import Actions, Floats, Integers


def build_problem(
    sim: Simulator,
    demos: Demonstrations,
    shaping: Reward,
    settings: Settings,
    earlier: Run | Policy | None = None,
) -> Problem:
    """Fit the demonstrations, and so set the floor. `earlier` is where to start from."""
    environment, space = sim.environment, sim.environment.action_space
    settings.require_method_fits()
    encoding, history = Encoding(environment.features), History(space, settings.history)
    if not environment.candidates:
        size = history.size(len(encoding.sources))
        require_room(settings.features, len(demos), size, space.width)
    codes = demos.codes(space)
    inputs, starts = demonstrated_inputs(demos, encoding, history), episode_starts(demos.episodes)
    examples = _examples(demos, inputs, codes, environment, Rules.of(settings.never, environment))
    baseline = fit_baseline(
        examples,
        settings.policy_kind,
        settings.features,
        settings.floor_reference,
        settings.slack,
        settings.seed,
        _doubtful_inputs(examples, encoding),
    )
    distribution = baseline.examples.distribution
    acting = Policy(
        environment.features,
        space,
        baseline.model(baseline.cloned),
        sample=settings.act == "sample" or (settings.act == "auto" and _idles(baseline)),
        repeat=settings.action_repeat,
        history=settings.history,
        masked=environment.legal and not environment.candidates,
        never=settings.never,
        gates=distribution.gates,
        candidates=environment.candidates,
        spreads=distribution.spreads * distribution.scale,
        ranges=np.array([demos.features.min(axis=0), demos.features.max(axis=0)]),
    )
    start, model = baseline.linear.fits.cloned, acting.model
    if earlier:
        if isinstance(earlier, Run):  # A tree is no start.
            policy, replays = earlier.source or earlier.policy, list(earlier.replays.values())
        else:
            policy, replays = earlier, []
        # With other gates or another history, its weights would mean other things.
        if (policy.gates, policy.history) == (acting.gates, settings.history):
            start, model = _carried_over(policy, replays, baseline), policy.model
    problem = Problem(demos, baseline, start, sim, shaping, settings.seed, acting)
    if not settings.action_delay:
        problem.demonstrated_steps = np.flatnonzero(~starts[1:])
    problem.updates_per_step = settings.updates_per_step
    if "linear" not in baseline.kinds:
        problem.start_network = baseline.network.model
    if "network" in baseline.kinds and isinstance(model, NetworkModel):
        problem.start_network = model
    return problem


def _examples(
    demos: Demonstrations, inputs: Floats, codes: Actions, environment: Environment, rules: Rules
) -> Pairs:
    """A choice that the rules forbid is no rival of the teacher's."""
    space, lists = environment.action_space, demos.lists
    legal = rules.narrowed(demos.features, demos.legal, demos.candidates if rules else None)
    if lists is None:
        if rules and legal is not None:  # Retiming may have moved an action to where it is not.
            legal = legal | (space.one_hot(codes)[:, : space.logits] == 1)
        return Pairs(Distribution.of(space, codes), inputs, codes, legal)
    attributes = Encoding(environment.candidates).expand(lists.rows[legal[lists.legal]])
    allowed = Lists(scorer_inputs(attributes, inputs, legal), legal)
    return ListPairs.of(allowed, codes, attributes.shape[1])


def _doubtful_inputs(examples: Pairs, encoding: Encoding) -> list[Integers]:
    """Behind a gate, the flags of each categorical feature.

    Few pairs pass a gate, and spread over the categories they would give each its own quirk.
    """
    if not examples.distribution.gates:
        return []
    categorical = np.unique(encoding.sources[encoding.is_flag])
    return [np.flatnonzero(encoding.sources == feature) for feature in categorical]


def _idles(baseline: Baseline) -> bool:
    """Whether acting greedily would lose most of what the teacher does besides its usual choice.

    That happens where those choices are rare and their timing is noisy: none is ever the likeliest.
    """
    examples, outputs = baseline.examples, baseline.outputs(baseline.cloned)
    if isinstance(examples, ListPairs):
        return False
    shown = taken = 0
    for at, logits in examples.distribution.space.choices.items():
        actions = examples.only([at]).actions
        usual = np.bincount(actions).argmax()
        shown += int(np.sum(actions != usual))
        taken += int(np.sum(outputs[:, logits].argmax(axis=1) != usual))
    return bool(shown >= 10 and 2 * taken < shown)


def _carried_over(policy: Policy, replays: list[Replay], baseline: Baseline) -> Floats:
    """Weights in the new basis that act as the earlier policy does, as far as any can."""
    basis = baseline.linear.basis
    distribution = baseline.examples.distribution
    if policy.model.kind == "linear" and policy.model.is_plain and basis.is_invertible:
        offsets, factors = distribution.units
        weights = policy.weights / factors[:, None]
        weights[:, -1] -= offsets / factors
        return np.asarray(spsolve(basis.mixing, weights.T).T).reshape(weights.shape)
    if isinstance(examples := baseline.examples[:10_000], ListPairs):
        # Only the differences within a list matter.
        centred = examples.distribution.choices[0].centred
        design = centred(basis(examples.inputs).T[..., None])[..., 0].T
        scores = centred(policy.model(examples.inputs))
        return np.asarray(np.linalg.lstsq(design, scores, rcond=1e-10)[0].T)
    inputs = [examples.inputs]
    for rollouts in (replay.rollouts for replay in replays):
        assert rollouts.actions is not None
        features = rollouts.columns["features"][rollouts.rows_before].astype(np.float64)
        inputs.append(
            policy.inputs(features, rollouts.actions, episode_starts(rollouts.episode_of_step))
        )
    states = np.concatenate(inputs)
    outputs = distribution.standardised(policy.outputs(states))
    return np.asarray(np.linalg.lstsq(basis(states), outputs, rcond=1e-10)[0].T)
