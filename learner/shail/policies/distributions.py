"""π(a|s), given a policy's outputs: a softmax for each choice, and a Gaussian for each number.

Training sees numbers in standard units, and actions encoded as outputs are laid out. All arrays
are (..., outputs). What a gradient may pass through serves NumPy and JAX alike.
"""

from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple, Self

import numpy as np

from shail.policies.gates import (
    Gate,
    find_gates,
    gated_codes,
    gated_legal,
    gated_space,
    plain_codes,
)
from shail_protocol.acting import choose
from shail_protocol.actions import ActionSpace
from shail_protocol.episodes import Actions, Floats

ILLEGAL = -1e30
"""The logit of an illegal choice. It is finite, so that 0 times it is 0."""

LEAST_SCALE = 0.05, 0.2
"""A number's standard unit is at least this share of its range: where the pairs show many
independent values of it, and where they show one, as a short stretch of a slow process does."""


class Categorical(NamedTuple):
    outputs: slice

    def log_probabilities(self, outputs: Any) -> Any:
        xp, logits = outputs.__array_namespace__(), outputs[..., self.outputs]
        logits = logits - logits.max(axis=-1, keepdims=True)
        return logits - xp.log(xp.exp(logits).sum(axis=-1, keepdims=True))

    def log_prob(self, outputs: Any, actions: Any) -> Any:
        return (self.log_probabilities(outputs) * actions[..., self.outputs]).sum(axis=-1)

    def mean(self, outputs: Any) -> Any:
        return outputs.__array_namespace__().exp(self.log_probabilities(outputs))

    def surest(self, outputs: Any) -> Any:
        """The probability of the likeliest choice."""
        return self.mean(outputs).max(axis=-1)

    def score(self, outputs: Floats, actions: Floats) -> Any:
        return actions[..., self.outputs] - self.mean(outputs)

    def fisher_product(self, outputs: Floats, changes: Floats) -> Any:
        chances, changes = self.mean(outputs), changes[..., self.outputs]
        return chances * (changes - (chances * changes).sum(axis=-1, keepdims=True))

    def kl(self, outputs: Any, others: Any) -> Any:
        gaps = self.log_probabilities(outputs) - self.log_probabilities(others)
        return (self.mean(outputs) * gaps).sum(axis=-1)

    def margin(self, outputs: Floats, actions: Floats) -> Any:
        """How far the logit of the action lies above all the others."""
        logits, taken = outputs[..., self.outputs], actions[..., self.outputs]
        return (logits * taken).sum(axis=-1) - (logits + 2 * ILLEGAL * taken).max(axis=-1)

    def agreement(self, outputs: Floats, actions: Floats) -> Any:
        return outputs[..., self.outputs].argmax(-1) == actions[..., self.outputs].argmax(-1)


class Categoricals(NamedTuple):
    """Neighbouring parts with equally many choices, as one more axis.

    JAX would otherwise compile code for each part.
    """

    outputs: slice
    size: int

    def log_prob(self, outputs: Any, actions: Any) -> Any:
        return _EACH.log_prob(*self._split(outputs, actions)).sum(axis=-1)

    def mean(self, outputs: Any) -> Any:
        return self._joined(_EACH.mean(*self._split(outputs)))

    def score(self, outputs: Floats, actions: Floats) -> Any:
        return self._joined(_EACH.score(*self._split(outputs, actions)))

    def fisher_product(self, outputs: Floats, changes: Floats) -> Any:
        return self._joined(_EACH.fisher_product(*self._split(outputs, changes)))

    def kl(self, outputs: Any, others: Any) -> Any:
        return _EACH.kl(*self._split(outputs, others)).sum(axis=-1)

    def agreement(self, outputs: Floats, actions: Floats) -> Any:
        return _EACH.agreement(*self._split(outputs, actions)).sum(axis=-1)

    def _split(self, *arrays: Any) -> list[Any]:
        shape = (self.outputs.stop - self.outputs.start) // self.size, self.size
        return [array[..., self.outputs].reshape(*array.shape[:-1], *shape) for array in arrays]

    def _joined(self, array: Any) -> Any:
        return array.reshape(*array.shape[:-2], self.outputs.stop - self.outputs.start)


_EACH = Categorical(slice(None))


class CensoredGaussians(NamedTuple):
    """All the numbers of an action. Where one was at its bound, going beyond that is no error.

    Log-probabilities leave out the Gaussian's constant, so that a perfect fit has 0.
    """

    outputs: slice
    low: Floats
    high: Floats
    spreads: Floats
    shut_by: tuple[int | None, ...] = ()
    """With gates: for each number, the flag of an action that makes it count for nothing."""

    def errors(self, outputs: Any, actions: Any) -> Any:
        xp, taken = outputs.__array_namespace__(), actions[..., self.outputs]
        errors = outputs[..., self.outputs] - taken
        # With room for rounding, since simulators keep their bounds in float32.
        at_bound = xp.where(errors > 0, taken >= self.high - 1e-4, taken <= self.low + 1e-4)
        return self.counted(xp.where(at_bound, 0, errors), actions)

    def counted(self, values: Any, actions: Any) -> Any:
        """With 0 for the numbers whose gate these actions shut."""
        if not self.shut_by:
            return values
        flags = actions[..., np.array([at or 0 for at in self.shut_by])]
        return values * (1 - flags * np.array([at is not None for at in self.shut_by]))

    def log_prob(self, outputs: Any, actions: Any) -> Any:
        return -((self.errors(outputs, actions) / self.spreads) ** 2).sum(axis=-1) / 2

    def mean(self, outputs: Any) -> Any:
        return outputs.__array_namespace__().clip(outputs[..., self.outputs], self.low, self.high)

    def score(self, outputs: Floats, actions: Floats) -> Any:
        return -self.errors(outputs, actions) / self.spreads**2

    def fisher_product(self, outputs: Floats, changes: Floats) -> Any:
        return changes[..., self.outputs] / self.spreads**2

    def kl(self, outputs: Any, others: Any) -> Any:
        """In standard units, and from the other's action as it would be taken."""
        return ((outputs[..., self.outputs] - self.mean(others)) ** 2).sum(axis=-1) / 2

    def agreement(self, outputs: Floats, actions: Floats) -> Any:
        errors = self.counted(self.mean(outputs) - actions[..., self.outputs], actions)
        return (1 - errors**2).sum(axis=-1)


@dataclass(frozen=True)
class Distribution:
    """The parts are independent. A number is `centre` + `scale` × its value in standard units."""

    space: ActionSpace
    """That of the outputs, and so with the gates. Actions come and go without those."""
    centre: Floats
    scale: Floats
    spreads: Floats
    """Standard deviations, in standard units."""
    gates: tuple[Gate, ...] = ()

    @classmethod
    def of(cls, space: ActionSpace, shown: Actions) -> Self:
        """In units that suit these demonstrated actions."""
        numbers = space.columns(shown)[:, space.numbers].astype(np.float64)
        centre, deviation = numbers.mean(axis=0), numbers.std(axis=0)
        for gate in (gates := find_gates(space, shown)):
            at = space.numbers.tolist().index(gate.part)
            others = numbers[numbers[:, at] != gate.value, at]
            centre[at], deviation[at] = others.mean(), others.std()
        low, high = space.bounds[:, space.numbers]
        # A range far wider than the teacher uses is no bound to speak of.
        usual = np.maximum(np.abs(numbers).max(axis=0), 1)
        span = np.where(high - low < 1000 * usual, high - low, 0)
        shares = np.maximum(LEAST_SCALE[0], LEAST_SCALE[1] / np.sqrt(_independent(numbers)))
        scale = np.maximum(deviation, shares * span)
        scale = np.where(scale > 1e-12, scale, usual)
        return cls(gated_space(space, gates), centre, scale, np.ones(len(centre)), gates)

    @property
    def choices(self) -> list[Any]:
        return list(map(Categorical, self.space.choices.values()))

    @property
    def numbers(self) -> CensoredGaussians:
        low, high = (self.space.bounds[:, self.space.numbers] - self.centre) / self.scale
        first = self.space.logits - 2 * len(self.gates)
        flags = {gate.part: first + 2 * at for at, gate in enumerate(self.gates)}
        shut_by = tuple(map(flags.get, self.space.numbers.tolist())) if flags else ()
        return CensoredGaussians(slice(self.space.logits, None), low, high, self.spreads, shut_by)

    @property
    def _factors(self) -> list[Categorical | Categoricals | CensoredGaussians]:
        choices = self.choices
        if len(choices) > 1:
            choices = [Categoricals(logits, size) for logits, size in self._runs]
        return [*choices, *([self.numbers] if len(self.space.numbers) else [])]

    @property
    def _runs(self) -> list[tuple[slice, int]]:
        """The logits of each run of parts with equally many choices, and that number."""
        runs = groupby(self.space.choices.values(), lambda logits: logits.stop - logits.start)
        return [(slice(first.start, [first, *rest][-1].stop), n) for n, (first, *rest) in runs]

    def only(self, parts: list[int]) -> Self:
        """Of one part that has choices, or of some numbers without their gates."""
        chosen = tuple(self.space.parts[at] for at in parts)
        if not chosen[0].choices:
            at = np.isin(self.space.numbers, parts)
            return type(self)(
                ActionSpace(chosen), self.centre[at], self.scale[at], self.spreads[at]
            )
        none = np.zeros(0)
        return type(self)(ActionSpace.of_choices(chosen[0].choices), none, none, none)

    def encode(self, actions: Actions) -> Floats:
        """A number whose gate is shut is 0."""
        encoded = self.standardised(self.space.one_hot(gated_codes(actions, self.gates)))
        if self.gates:
            numbers = self.numbers
            encoded[..., numbers.outputs] = numbers.counted(encoded[..., numbers.outputs], encoded)
        return encoded

    def efforts(self, actions: Actions) -> Floats:
        """For each action, the mean square of its numbers in standard units. The teacher's is 1."""
        numbers = (self.space.columns(actions)[:, self.space.numbers] - self.centre) / self.scale
        if self.gates:
            numbers = self.encode(actions)[:, self.space.logits :]
        return np.asarray((numbers**2).sum(axis=1) / max(len(self.scale), 1))

    def standardised(self, outputs: Floats) -> Floats:
        """From the simulator's units."""
        offsets, factors = self.units
        return (outputs - offsets) / factors

    @property
    def units(self) -> tuple[Floats, Floats]:
        """For each output, the offset and the factor that give it in the simulator's units."""
        logits = self.space.logits
        return np.append(np.zeros(logits), self.centre), np.append(np.ones(logits), self.scale)

    def on_logits(self, factor: float) -> Floats:
        """For each output: this factor if it is a logit, and else 1."""
        return np.append(np.full(self.space.logits, factor), np.ones(len(self.scale)))

    def centred(self, weights: Any) -> Any:
        """Weights (..., outputs, inputs) that act alike, with each choice's logits summing to 0."""
        *stack, _, inputs = weights.shape
        blocks = [weights[..., run, :].reshape(*stack, -1, n, inputs) for run, n in self._runs]
        blocks = [block - block.mean(axis=-2, keepdims=True) for block in blocks]
        blocks = [block.reshape(*stack, -1, inputs) for block in blocks]
        xp = weights.__array_namespace__()
        return xp.concat([*blocks, weights[..., self.space.logits :, :]], axis=-2)

    def free_weights(self, weights: Floats) -> int:
        """Adding the same row to every logit of a choice changes nothing, so one is not free."""
        return weights[len(self.choices) :].size

    def outputs_for(self, mean: Any) -> Any:
        """The inverse of `mean`."""
        xp, logits = mean.__array_namespace__(), self.space.logits
        return xp.concat([xp.log(mean[..., :logits] + 1e-20), mean[..., logits:]], axis=-1)

    def restricted(self, outputs: Any, legal: Any) -> Any:
        """With illegal choices ruled out."""
        if legal is None:
            return outputs
        xp, logits = outputs.__array_namespace__(), self.space.logits
        allowed = xp.where(gated_legal(legal, self.gates), outputs[..., :logits], ILLEGAL)
        return xp.concat([allowed, outputs[..., logits:]], axis=-1)

    def log_prob(self, outputs: Any, actions: Any) -> Any:
        return sum(factor.log_prob(outputs, actions) for factor in self._factors)

    def score(self, outputs: Floats, actions: Floats) -> Floats:
        """The gradient of `log_prob` with respect to the outputs."""
        return np.concat([factor.score(outputs, actions) for factor in self._factors], axis=-1)

    def mean(self, outputs: Any) -> Any:
        """The probability of each choice, and the likeliest numbers: an encoded action."""
        means = [factor.mean(outputs) for factor in self._factors]
        return outputs.__array_namespace__().concat(means, axis=-1)

    def fisher_product(self, outputs: Floats, changes: Floats) -> Floats:
        """The Fisher information at these outputs, times some changes to them."""
        return np.concat([f.fisher_product(outputs, changes) for f in self._factors], axis=-1)

    def kl(self, outputs: Any, others: Any) -> Any:
        return sum(factor.kl(outputs, others) for factor in self._factors)

    def margins(self, outputs: Floats, actions: Floats) -> Floats:
        """The least margin of any part that has choices."""
        margins = np.full(outputs.shape[:-1], np.inf)
        for part in self.choices:
            np.minimum(margins, part.margin(outputs, actions), out=margins)
        return margins

    def agreement(self, outputs: Floats, actions: Floats) -> Floats:
        """The mean over the parts of 1 for a choice that is right, and 1 − error² for a number."""
        total = sum(factor.agreement(outputs, actions) for factor in self._factors)
        return np.asarray(total / len(self.space.parts))

    def sample(
        self, outputs: Floats, noise: Floats | None, spreads: Floats | None = None
    ) -> Actions:
        """With no `noise`, the likeliest action. `spreads` stand in for the fitted ones."""
        offsets, factors = self.units
        spreads = (self.spreads if spreads is None else spreads) * self.scale
        codes = choose(self.space, outputs * factors + offsets, None, noise, spreads)
        return plain_codes(np.asarray(codes), self.gates)


def _independent(series: Floats) -> Floats:
    """The effective sample size of each column, from how far its neighbours differ."""
    jumps = (np.diff(series, axis=0) ** 2).sum(axis=0)
    return np.asarray(np.maximum(jumps / (4 * series.var(axis=0) + 1e-30), 1))


def random_noise(space: ActionSpace, rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
    """What `choose` needs to draw so many actions."""
    noise = rng.random((*shape, len(space.parts)))
    noise[..., space.numbers] = rng.standard_normal((*shape, len(space.numbers)))
    return noise
