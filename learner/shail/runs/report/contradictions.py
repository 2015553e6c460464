"""Where a policy departs from its demonstrations."""

from copy import copy
from typing import NamedTuple

import numpy as np

from shail.common.formatting import number, typeset
from shail.data.demonstrations import Demonstrations
from shail.data.origins import Origins
from shail.policies.policy import Policy
from shail.runs.agreement import log_chances_of, outputs_at
from shail.runs.figures import in_words
from shail_protocol.actions import ActionSpace
from shail_protocol.episodes import Flags, Floats

MOST_CONTRADICTIONS, MOST_PARTS = 50, 4
LEEWAY = 0.5
"""How far a number may be from the one shown, in standard deviations of those shown."""


class Contradiction(NamedTuple):
    origin: str
    shown: str
    chosen: str
    chance_of_shown: float


class Contradictions(NamedTuple):
    total: int
    surest: list[Contradiction]


def with_rows(demos: Demonstrations) -> Demonstrations:
    """A pair that came from no file is given its row in the run folder's copy."""
    origins, result = demos.origins, copy(demos)
    fileless = np.array([label == "pair" for label in origins.labels])[origins.sources]
    result.origins = Origins(
        [*origins.labels, "demonstrations.csv, row"],
        np.where(fileless, len(origins.labels), origins.sources),
        np.where(fileless, np.arange(len(demos)) + 2, origins.rows),
    )
    return result


def find_contradictions(policy: Policy, pairs: Demonstrations) -> Contradictions:
    """The pairs whose action is not the policy's likeliest, the least likely first."""
    space, outputs = policy.action_space, outputs_at(policy, pairs)
    shown = space.columns(pairs.codes(space))
    chosen = space.columns(policy.actions_for(outputs, pairs.features, None))
    deviations = shown[:, space.numbers].std(axis=0)
    errors = (chosen - shown)[:, space.numbers] / np.where(deviations > 0, deviations, 1)
    differs = shown != chosen
    differs[:, space.numbers] = np.abs(errors) > LEEWAY

    log_chances = log_chances_of(space, outputs, shown).sum(axis=1)
    surprise = (errors**2).sum(axis=1) / 2 - log_chances
    wrong = np.flatnonzero(differs.any(axis=1))
    surest = wrong[np.argsort(-surprise[wrong], kind="stable")[:MOST_CONTRADICTIONS]].tolist()

    def words(codes: Floats, pair: int) -> str:
        if pairs.lists is None:
            return _in_words(space, codes[pair], differs[pair])
        return in_words(policy.candidates, pairs.lists[[pair]].padded()[0, int(codes[pair, 0])])

    return Contradictions(
        len(wrong),
        [
            Contradiction(
                pairs.origin(i),
                words(shown, i),
                words(chosen, i),
                np.exp(log_chances[i]),
            )
            for i in surest
        ],
    )


def _in_words(space: ActionSpace, codes: Floats, wanted: Flags) -> str:
    """The wanted parts of one action, by name where there are several."""
    words = []
    for at in np.flatnonzero(wanted)[:MOST_PARTS]:
        part = space.parts[at]
        word = part.choices[int(codes[at])] if part.choices else typeset(number(codes[at]))
        words.append(f"{part.name} {word}" if len(space.parts) > 1 else word)
    return ", ".join(words) + ", …" * bool(wanted.sum() > MOST_PARTS)
