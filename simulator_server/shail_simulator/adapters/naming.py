"""Names for the features, signals and actions of other people's simulators."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import count
from keyword import iskeyword

from shail_protocol.environment import RESERVED_NAMES, Signal

TERMINATED_SIGNAL = Signal("terminated", "1 on the step that ends the task")


class Namer:
    """Turns any text into a name that a shaping expression can hold, and never repeats one."""

    def __init__(self, *taken: str) -> None:
        self._taken = {name.lower() for name in (*RESERVED_NAMES, TERMINATED_SIGNAL.name, *taken)}

    def name(self, text: str, prefix: str) -> str:
        """The prefix goes before a name that is taken, or is no identifier."""
        name = re.sub(r"\W", "_", text, flags=re.ASCII)
        while name.lower() in self._taken or not name.isidentifier() or iskeyword(name):
            name = prefix + name
        self._taken.add(name.lower())
        return name

    def parts(self, stems: Sequence[str]) -> list[str]:
        """For the parts of an action. An empty stem is `action`."""
        if list(stems) == [""]:
            return ["action"]
        return [self.name(text, "action_") for text in numbered([s or "action" for s in stems])]


def numbered(stems: Sequence[str]) -> list[str]:
    """Stems that repeat are counted from 0: stick0, stick1, fire."""
    uses, counters = Counter(stems), defaultdict[str, Iterator[int]](count)
    return [f"{stem}{next(counters[stem])}" if uses[stem] > 1 else stem for stem in stems]
