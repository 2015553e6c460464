"""Line up a person's actions with the states that they answered."""

import numpy as np

from shail.data.demonstrations import Demonstrations, episode_starts
from shail_protocol.actions import ActionSpace
from shail_protocol.errors import ShailError

IDLE_SHARE = 2 / 3
"""A teacher mostly idles if one action makes up this share of the pairs."""


def retimed(demos: Demonstrations, delay: int, repeat: int, space: ActionSpace) -> Demonstrations:
    """Pair each state with the action `delay` steps later, then keep one pair in `repeat`.

    If the teacher mostly idles, that pair takes the first other action in its window, so that a
    brief key press survives. Pairs are dropped if their new action is illegal or past the end.
    An answer was given in no hurry, and stays as it is.
    """
    if (delay, repeat) == (0, 1):
        return demos
    places = np.arange(len(demos))
    starts = np.flatnonzero(episode_starts(demos.episodes))
    lengths = np.diff(starts, append=len(demos))
    times, ends = places - np.repeat(starts, lengths), np.repeat(starts + lengths, lengths)
    is_answer = demos.in_excerpt & (np.repeat(lengths, lengths) == 1)
    kept = places[(times % repeat == 0) & (places + delay < ends)]

    codes = demos.codes(space)
    _, kinds = np.unique(codes, axis=0, return_inverse=True)
    uses = np.bincount(kinds[~is_answer], minlength=1)
    idles = uses.max() >= IDLE_SHARE * uses.sum()
    presses = np.append(np.flatnonzero(idles & (kinds != uses.argmax())), len(demos))
    next_press = presses[np.searchsorted(presses, kept + delay)]
    in_window = next_press < np.minimum(kept + delay + repeat, ends[kept])
    reactions = places.copy()
    reactions[kept] = np.where(in_window, next_press, kept + delay)
    kept = np.union1d(kept, places[is_answer])
    if demos.legal is not None:
        allowed = space.obeys(codes[reactions[kept]], demos.legal[kept])
        kept = kept[allowed]
    if not len(kept):
        raise ShailError(f"No pair is left after an action delay of {delay}. Use a shorter one.")
    result = demos[kept]
    result.actions = demos.actions[reactions[kept]]
    return result
