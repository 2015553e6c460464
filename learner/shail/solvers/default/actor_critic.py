"""An off-policy actor-critic under the floor, on real steps and on imagined ones."""

import jax
import numpy as np

from shail.fitting.baseline import Candidate
from shail.fitting.compiling import finished, single
from shail.fitting.networks import (
    BATCH,
    CHUNK,
    Network,
    draw_pairs,
    drawn_distribution,
    outputs_of,
)
from shail.simulation.replay import Transitions
from shail.solvers.default.actor_forms import LinearActor, NetworkActor
from shail.solvers.default.contest import Contest
from shail.solvers.default.dynamics import MOST_SHOWN
from shail.solvers.default.familiarity import Familiarity
from shail.solvers.default.linear import softening
from shail.solvers.default.network import scaled
from shail.solvers.default.survey import Survey
from shail.solvers.default.targets import imagined_targets, real_targets, spans_of
from shail.solvers.default.updates import Aims, Batch, new_learner, update

IMAGINED_AT_ONCE, CHUNKS_AN_IMAGINING = 1500, 3
CHUNKS_AN_ACTOR = 9
"""Imagination keeps to one actor for so long, and so need not wait for the updates."""

LEAST_PLAY = 100
"""Steps between two bouts of learning."""

LONGEST_EPISODE = 3
"""As a multiple of the foresight. An explorer so much slower than the teacher is stuck."""


class ActorCritic:
    def __init__(self, contest: Contest, updates_per_step: float) -> None:
        self._survey, self._updates_per_step = contest.survey, updates_per_step
        self._problem = problem = contest.survey.problem
        self._tuning = tuning = contest.survey.tuning
        form = NetworkActor if "network" in problem.baseline.kinds else LinearActor
        self._actor = form(contest)
        self._learner = new_learner(self._actor.start, problem.distribution, problem.rng)
        self._foresight = _foresight(self._survey)
        self._discount = float(np.clip(1 - 1 / self._foresight, 0.9, tuning.discount))
        usual_reward = np.sqrt(np.mean(self._transitions().rewards ** 2))
        self._reward_unit = 10 * (
            usual_reward or self._survey.best_step - self._survey.worst_step or 1
        )
        self._aims, self._updates = self._first_aims(), 0
        self._news = self._earned = 0.0
        self._missed = max(problem.replay.added - tuning.eager_steps // 2, 0)

    @property
    def age(self) -> int:
        """In decisions. Few from before its first turn count, lest a late start be a long one."""
        return self._problem.replay.added - self._missed

    def propose(self, steps: float) -> Candidate | None:
        """Explore for about so many steps. It learns from each bout while it plays the next."""
        problem, last_step = self._problem, self._problem.budget.steps + steps
        self._learn()
        while (left := last_step - problem.budget.steps) >= 1:
            explorer = self._actor.candidate(self._explorer())
            self._learn()
            bout = max(LEAST_PLAY, problem.replay.added / 50)
            limit = min(left, LONGEST_EPISODE * self._foresight * problem.acting.repeat)
            self._survey.explore(explorer, min(bout, left), limit=int(limit))
        self._learn()
        return self._actor.proposal(finished(self._learner.average))

    def _explorer(self) -> Network:
        """The actor, made less sure of its choices if it would otherwise hardly explore."""
        problem, actor = self._problem, finished(self._learner.actor)
        recent = problem.pairs_of(Transitions.of(problem.replay.latest(LEAST_PLAY)))
        outputs = outputs_of(actor, recent, self._actor.view)
        share = self._tuning.least_exploration
        return scaled(actor, softening(recent.distribution, outputs, share).clip(max=1))

    def _learn(self) -> None:
        """As many updates as the steps so far have earned."""
        problem, tuning, rng = self._problem, self._tuning, self._problem.rng
        added, eager = self.age, tuning.eager_steps
        news = min(added, eager) + eager * np.log(max(added / eager, 1))
        trust = np.interp(self._survey.trust, [tuning.least_trust, tuning.full_trust], [0, 1])
        self._earned += self._updates_per_step * (news - self._news) * max(trust, tuning.real_rate)
        self._news, chunks = news, int(self._earned - self._updates) // CHUNK
        if chunks <= 0:
            return
        steps, view, distribution = self._transitions(), self._actor.view, self._aims.distribution
        actor, played = finished(self._learner.actor), problem.pairs_of(steps)
        agrees = played.distribution.margins(outputs_of(actor, played, view), played.targets) > 0
        spans = spans_of(steps, agrees, tuning.lookahead)
        real = self._scaled(real_targets(steps, played, view, spans, self._discount, rng))
        # What the model misses, such as a landing, shows only in real steps, once there are enough.
        need = min(np.sqrt(eager / added), 1) if trust < 1 else 1
        imagined_rows = int(BATCH * tuning.imagined_share * trust * need)
        for chunk in range(chunks):
            batches = _drawn(
                real, BATCH // 4 if real.inputs.ndim == 3 else BATCH - imagined_rows, rng
            )
            if imagined_rows:
                if chunk % CHUNKS_AN_ACTOR == 0:
                    actor = finished(self._learner.actor)
                if chunk % CHUNKS_AN_IMAGINING == 0:
                    imagined = self._imagine(actor)
                batches = jax.tree.map(
                    lambda *parts: np.hstack(parts), batches, _drawn(imagined, imagined_rows, rng)
                )
            pairs = draw_pairs(problem.baseline.examples, view, (CHUNK, BATCH // 2), rng)
            noises = rng.standard_normal(batches.actions.shape, np.float32)
            noises[..., : distribution.space.logits] = 0
            self._updates += CHUNK
            aims = self._aims._replace(averaging=np.float32(1 / (50 + self._updates / 15)))
            self._learner = update(self._learner, batches, pairs, noises, aims)

    def _imagine(self, actor: Network) -> Batch:
        survey = self._survey
        starts = self._problem.rng.choice(survey.dynamics().usual_inputs, IMAGINED_AT_ONCE)
        view = self._actor.view
        return self._scaled(
            imagined_targets(survey, survey.dynamics(), actor, view, starts, self._discount)
        )

    def _transitions(self) -> Transitions:
        return self._survey.endings.transitions(self._problem.replay.latest(), self._discount)

    def _scaled(self, batch: Batch) -> Batch:
        """In float32, and with rewards in a unit that makes their own scale irrelevant."""
        floats = batch._replace(
            returns=batch.returns / self._reward_unit, legal=None, reached_legal=None
        )
        scaled: Batch = single(floats)
        return scaled._replace(legal=batch.legal, reached_legal=batch.reached_legal)

    def _first_aims(self) -> Aims:
        problem, tuning, distribution = self._problem, self._tuning, self._problem.distribution
        examples = problem.baseline.examples
        floor = problem.baseline.floor(self._actor.candidate(self._actor.start))
        loss, rates = -floor / examples.total, (tuning.learning_rate, 0.0)
        shown = examples.inputs[:: 1 + len(examples.inputs) // MOST_SHOWN]
        familiar = single(Familiarity.of(self._actor.view(shown)))
        if problem.acting.candidates:
            limits = loss, np.inf, tuning.most_beyond, tuning.pull, *rates
            among = Aims(drawn_distribution(examples), familiar, None, *single(limits))
            return among._replace(cloned=self._actor.start)
        evenly = distribution.mean(np.zeros(distribution.space.width))
        shares, logits = examples.targets.mean(axis=0), distribution.space.logits
        # A choice that the teacher never made must earn its place, and more so the more pairs.
        evenly[:logits] /= np.where(shares[:logits] > 0, 1, examples.total**2)
        usual = (shares + evenly) / 2
        used = np.abs(examples.targets).max(axis=0) + 0.01
        numbers, taken = distribution.numbers, examples.targets[:, distribution.numbers.outputs]
        # A teacher who goes to a bound was not holding back.
        is_bold = ((taken <= numbers.low + 0.01) | (taken >= numbers.high - 0.01)).any(axis=0)
        used[np.append(np.ones(logits, bool), is_bold)] = np.inf
        aims: Aims = single(
            Aims(distribution, familiar, usual, loss, used, tuning.most_beyond, tuning.pull, *rates)
        )
        return aims


def _foresight(survey: Survey) -> float:
    """The decisions over which rewards count: part of a horizon, or all of a teacher's episode.

    Any further, and a wasted step would cost next to nothing.
    """
    _, lengths = survey.problem.demonstrations.whole_episodes()
    return float(min(survey.decisions / 2.5, lengths[:-1].max() if len(lengths) > 2 else np.inf))


def _drawn(batch: Batch, rows: int, rng: np.random.Generator) -> Batch:
    drawn = rng.integers(len(batch.returns), size=(CHUNK, rows))
    found: Batch = jax.tree.map(lambda array: array.take(drawn, axis=0), batch)
    return found
