"""`shail record --correct`: a policy plays, and a person takes over where it goes wrong."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from math import ceil

import numpy as np
import pygame

from shail.data import excerpts
from shail.data.demonstrations import Demonstrations
from shail.policies.policy import Policy
from shail.simulation.actors import Moment, Policies
from shail.simulation.simulator import Simulator
from shail_protocol.episodes import Report
from shail_protocol.play_stream import PlayStream
from shail_viewer.controls import ChoiceControl, NumberControl
from shail_viewer.keys import ENTER
from shail_viewer.recorder import Recorder
from shail_viewer.recording_file import RecordingFile
from shail_viewer.teaching import Teaching

REWIND_SECONDS = 2
HAND_BACK = pygame.K_DELETE


class CorrectionRecorder(Recorder):
    """Saves each stretch of the person's own steps, as an excerpt."""

    def __init__(
        self, sim: Simulator, stream: PlayStream, file: RecordingFile, seed: int, policy: Policy
    ) -> None:
        file.require_lead_ups()
        self._actor, self._is_own = Policies(policy), list[bool]()
        self.guess: list[float] = []
        """The codes of what the policy would do now."""
        self.in_control = False
        super().__init__(sim, stream, file, seed)

    def begin(self) -> None:
        self._is_own, self.in_control = [], False
        super().begin()

    def step(self, codes: Sequence[float]) -> None:
        self._is_own.append(self.in_control)
        super().step(codes)

    def save(self) -> None:
        self.file.write(self._place, *self._corrections())

    def rewind(self, steps: int) -> bool:
        """Undo so many steps, whoever took them. The simulator must repeat itself for that, and
        if it does not, the answer is False and another episode begins."""
        time = max(len(self.episode) - steps, 0)
        actions, features = self.episode.actions[:time], self.episode.columns["features"][time]
        own, self._is_own, self.in_control = self._is_own[:time], self._is_own[:time], False
        self.save()
        # Should the simulator fail on the way back, what is saved by now must stay as it is.
        place, self._place, self._is_own = self._place, self.file.episodes, []
        self.start(self.seeds)
        if not self.retrace(actions, features):
            self.begin()
            return False
        self._place, self._is_own = place, own
        return True

    def _corrections(self) -> Iterator[Demonstrations]:
        is_own, policy = self._is_own[: len(self.episode)], self._actor.policy
        if not any(is_own):
            return
        pairs = self._pairs()
        for times in (list(g) for own, g in groupby(range(len(is_own)), is_own.__getitem__) if own):
            place, offset = divmod(times[0], policy.repeat)
            seen, stretch = pairs[offset :: policy.repeat], pairs[times]
            lead_up = excerpts.lead_up_of(seen.features, seen.actions, place, policy.history - 1)
            stretch.lead_ups = excerpts.as_array([lead_up, *([] for _ in times[1:])])
            yield stretch

    def _note(self, report: Report) -> None:
        """The policy sees every state, so that its history is right whenever it plays on."""
        super()._note(report)
        if not self.ended:
            last, lane = np.array(self.episode.actions[-1:]), np.zeros(1, np.int64)
            moment = Moment(report.columns, lane, self.seeds, last, len(self.episode))
            self.guess = self._actor.act(moment).ravel().tolist()


@dataclass
class Correcting(Teaching):
    """Until a control is touched, the policy plays in real time."""

    recorder: CorrectionRecorder
    could_rewind: bool = True

    @property
    def takes_turns(self) -> bool:
        return self.turns and self.recorder.in_control

    @property
    def enter_steps(self) -> bool:
        return self.takes_turns and not self.is_single_choice

    def codes(self) -> list[float | None]:
        return super().codes() if self.recorder.in_control else list(self.recorder.guess)

    def touch(self) -> None:
        """Take over. A control that stays where it is left starts from the policy's setting."""
        if not (self.recorder.in_control or self.recorder.ended):
            self.recorder.in_control = True
            for control, code in zip(self.controls, self.recorder.guess, strict=True):
                if isinstance(control, ChoiceControl):
                    control.last = int(code)
                else:
                    control.last = min(max(code, control.low), control.high)

    def advance(self, seconds: float) -> None:
        pushed = any(isinstance(c, NumberControl) and c.stick for c in self.controls)
        if pushed and not self.recorder.in_control:
            self.touch()
            self.paused = False
        super().advance(seconds)

    def _command(self, key: int) -> None:
        hands_back = key == HAND_BACK or (key in ENTER and not self.enter_steps)
        if key == pygame.K_BACKSPACE:
            self.pause()
            self.could_rewind = self.recorder.rewind(ceil(REWIND_SECONDS * self.speed))
        elif hands_back and self.recorder.in_control and not self.recorder.ended:
            self.recorder.in_control = self.paused = False
        else:
            super()._command(key)
