"""Names for the features and signals of other people's simulators."""

import re
from keyword import iskeyword

from shail_protocol.environment import RESERVED_NAMES, Signal

TERMINATED_SIGNAL = Signal("terminated", "1 on the step that ends the task")


class Namer:
    """Turns any text into a name that a shaping expression can hold, and never repeats one."""

    def __init__(self, prefix: str, *taken: str) -> None:
        self._prefix = prefix
        self._taken = {name.lower() for name in (*RESERVED_NAMES, TERMINATED_SIGNAL.name, *taken)}

    def name(self, text: str) -> str:
        """The prefix goes before a name that is taken, or is no identifier."""
        name = re.sub(r"\W", "_", text, flags=re.ASCII)
        while name.lower() in self._taken or not name.isidentifier() or iskeyword(name):
            name = self._prefix + name
        self._taken.add(name.lower())
        return name
