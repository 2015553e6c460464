"""What a policy sees in demonstrated states."""

import numpy as np

from shail.data.demonstrations import Demonstrations, episode_starts
from shail.policies.encoding import Encoding
from shail.policies.history import History
from shail_protocol.episodes import Floats


def demonstrated_inputs(demos: Demonstrations, encoding: Encoding, history: History) -> Floats:
    """A history is made of the pairs before each one, and of an excerpt's lead-up before those."""
    space, starts = history.space, episode_starts(demos.episodes)
    features, codes = demos.features, demos.codes(space)
    if history.length == 1 or demos.lead_ups is None:
        return history.of_episodes(encoding.expand(features), codes, starts)
    firsts = np.flatnonzero(starts & demos.in_excerpt)
    lead_ups, width = demos.lead_ups[firsts], features.shape[1]
    places = np.repeat(firsts, list(map(len, lead_ups)))
    rows = np.reshape([row for one in lead_ups for row in one], (-1, width + len(space.parts)))
    features = np.insert(features, places, rows[:, :width], axis=0)
    codes = np.insert(codes, places, space.codes(rows[:, width:].reshape(-1, *space.shape)), axis=0)
    episodes = starts.cumsum()
    starts = episode_starts(np.insert(episodes, places, episodes[places]))
    is_pair = np.insert(np.ones(len(demos), bool), places, False)
    return np.asarray(history.of_episodes(encoding.expand(features), codes, starts)[is_pair])
