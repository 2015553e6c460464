"""How an earlier set of pairs and a later one make one set, in which no step counts twice."""

from bisect import bisect_left, insort
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from shail_protocol.episodes import Flags, Floats, Integers

type Span = tuple[int, int]
"""Where an episode starts and ends."""


def merged(states: Floats, actions: Floats, starts: Flags, border: int) -> tuple[Integers, Flags]:
    """The rows to keep, in order, and which of those start an episode.

    Rows before `border` are the earlier set. Where both sets have a step, the later action counts.
    """
    states, actions = states + 0.0, actions + 0.0  # −0 + 0 is 0.
    episodes = list(pairwise([*np.flatnonzero(starts).tolist(), len(starts)]))
    versions: dict[Span, Span] = {}
    unmatched = episodes
    for steps in np.hstack([states, actions]), states:
        versions.update(_overlaps({e: steps[slice(*e)].tobytes() for e in unmatched}, border))
        matched = {*versions, *versions.values()}
        unmatched = [episode for episode in episodes if episode not in matched]

    latest, is_copy = np.arange(len(starts)), np.zeros(len(starts), bool)
    earlier, later = _shared_rows(states, unmatched, border)
    latest[earlier], is_copy[later] = later, True
    starts = starts | np.roll(is_copy, 1)

    kept, firsts = [], []
    for first, end in episodes:
        if first < border or (first, end) not in matched:
            # An episode that was corrected, or has grown, keeps its place.
            newer = np.arange(*versions.get((first, end), (0, 0)))
            rest = np.arange(first + len(newer), end)
            rest = rest[~is_copy[rest]]
            kept += [newer, latest[rest]]
            firsts += [np.arange(len(newer)) == 0, starts[rest]]
    return np.concatenate(kept), np.concatenate(firsts)


def _overlaps(episodes: dict[Span, bytes], border: int) -> Iterator[tuple[Span, Span]]:
    """Pairs (earlier, later) of episodes, where the longer begins with all of the shorter.

    No episode is in two pairs.
    """
    unmatched: dict[bool, list[tuple[bytes, Span]]] = {False: [], True: []}
    for span, steps in sorted(episodes.items(), key=lambda item: (-len(item[1]), item[1])):
        is_later = span[0] >= border
        others = unmatched[not is_later]
        at = bisect_left(others, steps, key=lambda entry: entry[0])
        if at < len(others) and others[at][0].startswith(steps):
            other = others.pop(at)[1]
            yield min(span, other), max(span, other)
        else:
            insort(unmatched[is_later], (steps, span))


def _shared_rows(states: Floats, episodes: list[Span], border: int) -> tuple[Integers, Integers]:
    """The earlier and the later rows that are the same steps, in an excerpt or an edited copy.

    A state tells which step it is if it holds a fraction and occurs once in each set. Episodes may
    meet in a state by chance, so such steps must also make up most of one of the two.
    """
    lengths = np.array([end - first for first, end in episodes], np.int64)
    rows = np.concatenate([np.arange(0), *(np.arange(*episode) for episode in episodes)])
    owners = np.repeat(np.arange(len(episodes)), lengths)
    seen = np.ascontiguousarray(states[rows])
    keys = seen.view(f"V{seen.itemsize * seen.shape[1]}").ravel()
    _, kinds, uses = np.unique(keys, return_inverse=True, return_counts=True)
    twice = np.flatnonzero((uses[kinds] == 2) & (seen % 1).any(axis=1))
    twins = twice[np.argsort(kinds[twice], kind="stable")].reshape(-1, 2)
    twins = twins[(rows[twins[:, 0]] < border) & (rows[twins[:, 1]] >= border)]
    is_copied = 2 * np.bincount(owners[twins].ravel(), minlength=len(episodes)) > lengths
    earlier, later = rows[twins[is_copied[owners[twins]].any(axis=1)]].T
    return earlier, later
