"""Read a handwritten word, one letter at a time. `data/README.md` credits the data.

Actions: the letters a to z.
Features: the 16 × 8 pixels of a letter, and the policy's own last answers, one flag a letter.
Signals: `rare_bigram`, and `correct`, which is the score.
Start: a word of fold 0 for training, or of the other nine folds for testing.
End: after the word's last letter.
"""

from collections.abc import Mapping
from functools import cache, partial
from string import ascii_lowercase
from typing import NamedTuple

import numpy as np

from shail_protocol.acting import draw
from shail_protocol.environment import Environment, Expert, Feature, Option, Shaping, Signal
from shail_protocol.episodes import Floats, Integers, Seeds
from shail_simulator.compiling import compiled, compiled_step
from shail_simulator.domain import DATA, MAX_BATCH, Domain, Teacher
from shail_simulator.lanes import ENDED
from shail_simulator.options import read_options
from shail_simulator.recording import Column

LETTERS, PIXELS, LONGEST_WORD = 26, 128, 14
PACKS = PIXELS // 32
"""An image waits in the state as four numbers of 32 pixels each."""

_COUNTS = np.loadtxt(DATA / "bigram_counts.csv", delimiter=",", skiprows=1, usecols=range(1, 27))
RARE = _COUNTS / _COUNTS.sum() < 3e-5
"""RARE[a, b] says that English seldom has letter b after letter a."""

# Rows of the state. The features come last, since the context sets their number.
RARE_BIGRAM, CORRECT, LENGTH, ANSWER, LABEL, LABELS = range(1, 7)
IMAGES = LABELS + LONGEST_WORD
FEATURES = IMAGES + LONGEST_WORD * PACKS
CONTEXT = FEATURES + PIXELS

CONTEXT_OPTION = Option("context", "how many of its own last answers the policy sees, 0 to 4", "1")


class Words(NamedTuple):
    lengths: Integers  # (words,)
    labels: Integers  # (words, LONGEST_WORD)
    images: Integers  # (words, LONGEST_WORD * PACKS)


def build(options: Mapping[str, str]) -> Domain:
    context = int(read_options(options, {CONTEXT_OPTION: (0, 4)})[0])
    names = [f"pixel_{row}_{column}" for row in range(16) for column in range(8)]
    names += [f"back{k + 1}_{letter}" for k in range(context) for letter in ascii_lowercase]
    environment = Environment(
        name="handwriting",
        about="Read a handwritten word, one letter at a time.",
        features=tuple(Feature(name, "BINARY") for name in names),
        signals=(
            Signal("rare_bigram", "1 when the last two answers are a rare pair in English"),
            Signal("correct", "1 when the answer is the letter written", score_only=True),
        ),
        extras=("scene",),
        actions=tuple(ascii_lowercase),
        keys=tuple(ascii_lowercase),
        horizon=LONGEST_WORD,
        max_batch=MAX_BATCH,
        rollout=True,
        rollout_policies=("network",),
        cheap_steps=True,
        options=(CONTEXT_OPTION,),
        experts=(Expert("e1", "gives the true letters", "correct", score_per_step=True),),
        shapings=(Shaping("bigrams", "-100*rare_bigram"),),
        train_episodes=len(_words(test=False).lengths),
        test_episodes=len(_words(test=True).lengths),
    )
    columns = {
        "features": Column(FEATURES, np.uint8, len(names)),
        "rare_bigram": Column(RARE_BIGRAM, np.uint8),
        "correct": Column(CORRECT, np.uint8),
        "scene": Column(LABEL, np.uint8, 1),
    }
    # The logit a·label − a²/2 peaks where action a is the label.
    letters = np.arange(LETTERS, dtype=np.float64)
    oracle = Teacher(LABEL, np.column_stack([letters, -(letters**2) / 2]))
    return Domain(environment, partial(start, context), step, columns, {"e1": oracle})


def start(context: int, seeds: Seeds, test: bool) -> Floats:
    words = _words(test)
    chosen = _choose(seeds, len(words.lengths))
    state = np.zeros((CONTEXT + context * LETTERS, len(seeds)))
    state[LENGTH] = words.lengths[chosen]
    state[LABELS:IMAGES], state[IMAGES:FEATURES] = words.labels[chosen].T, words.images[chosen].T
    _show_letter(state, 0, len(seeds))
    return state


@compiled_step
def step(
    state: Floats, actions: Integers, seeds: Seeds, time: int, horizon: int, count: int
) -> None:
    for row in range(len(state) - 1, CONTEXT - 1, -1):
        for lane in range(count):
            newest = row < CONTEXT + LETTERS
            state[row, lane] = (
                actions[lane] == row - CONTEXT if newest else state[row - LETTERS, lane]
            )
    for lane in range(count):
        state[RARE_BIGRAM, lane] = time > 0 and RARE[int(state[ANSWER, lane]), actions[lane]]
        state[CORRECT, lane] = actions[lane] == state[LABEL, lane]
        state[ANSWER, lane], state[ENDED, lane] = actions[lane], time + 1 == state[LENGTH, lane]
    _show_letter(state, time + 1, count)


@compiled
def _show_letter(state: Floats, place: int, count: int) -> None:
    """Put up the letter at this place in the word. Past its end there is a blank."""
    if place == LONGEST_WORD:
        state[LABEL, :count] = state[FEATURES:CONTEXT, :count] = 0
        return
    for lane in range(count):
        state[LABEL, lane] = state[LABELS + place, lane]
    for pixel in range(PIXELS):
        pack, shift = state[IMAGES + place * PACKS + pixel // 32], 31 - pixel % 32
        for lane in range(count):
            state[FEATURES + pixel, lane] = int(pack[lane]) >> shift & 1


@cache
def _words(test: bool) -> Words:
    with np.load(DATA / "letters.npz") as data:
        lengths, wanted = data["lengths"].astype(np.int64), (data["folds"] != 0) == test
        written = np.arange(LONGEST_WORD) < lengths[:, None]
        labels, images = np.zeros(written.shape, np.int64), np.zeros((*written.shape, PACKS), int)
        labels[written], images[written] = data["labels"], data["bits"].view(">u4")
    return Words(lengths[wanted], labels[wanted], images[wanted].reshape(wanted.sum(), -1))


def _choose(seeds: Seeds, words: int) -> Integers:
    """Each series walks the shuffled words with its own start and stride, and visits them all."""
    shuffled, strides = _walks(words)
    series, counts = seeds >> np.uint64(32), (seeds % np.uint64(2**32)).astype(np.int64)
    stride = strides[(draw(series, 0) * len(strides)).astype(np.int64)]
    first: Integers = (draw(series, 1) * words).astype(np.int64)
    return np.asarray(shuffled[(first + counts * stride) % words])


@cache
def _walks(words: int) -> tuple[Integers, Integers]:
    strides = np.flatnonzero(np.gcd(np.arange(words), words) == 1)
    return np.argsort(draw(np.arange(words, dtype=np.uint64), 0)), strides
