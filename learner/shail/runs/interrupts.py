"""How Ctrl-C or a failure ends a training without losing the best policy so far."""

from shail.runs.run import Run
from shail_protocol.errors import SimulatorError


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during training. `run` holds the best policy so far."""

    def __init__(self, run: Run) -> None:
        super().__init__()
        self.run = run


class Unfinished(SimulatorError):
    """The simulator, a reward or the user's code failed. `run` holds the best policy so far."""

    def __init__(self, cause: str, run: Run) -> None:
        super().__init__(cause)
        self.run = run
