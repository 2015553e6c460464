"""Where a replay has got to, and how to move through it."""

from dataclasses import dataclass
from math import ceil, floor

from shail_protocol.errors import ShailError
from shail_viewer.players import Players

SLOWEST, FASTEST = 1 / 16, 64
REST_SECONDS = 1.5
"""How long the end of an episode stays up."""


@dataclass
class Playback:
    players: Players
    episode: int = 0
    time: float = 0
    """In steps. Between two whole ones, a scene may draw things part of the way."""
    speed: float = 1
    paused: bool = False
    _rested: float = 0

    @property
    def numbers(self) -> list[int]:
        """Of the kept episodes, among those that were measured."""
        return [episode.number for episode in self.players.all[0].episodes]

    @property
    def number(self) -> int:
        return self.numbers[self.episode]

    @property
    def episodes(self) -> int:
        return len(self.numbers)

    @property
    def length(self) -> int:
        return max(len(player.episodes[self.episode]) for player in self.players.all)

    @property
    def steps_a_second(self) -> float:
        return self.speed * self.players.all[0].scene.watching_speed

    @property
    def worst(self) -> int:
        """The episode in which a trained policy had its lowest score. Shaping breaks ties."""

        def merit(index: int) -> tuple[float, float]:
            played = [(player, player.episodes[index]) for player in self.players.trained]
            return min(
                (e.total("score") / (len(e) if player.score_per_step else 1), e.total("shaping"))
                for player, e in played
            )

        return min(range(self.episodes), key=merit)

    def choose(self, episode: str) -> None:
        """Go to the episode that a user names: its number from 1, or `worst`."""
        choices = {str(n): index for index, n in enumerate(self.numbers)} | {"worst": self.worst}
        if episode.lower() not in choices:
            raise ShailError(f"There is no episode {episode!r}. Give one of {', '.join(choices)}.")
        self.show(choices[episode.lower()])

    def show(self, episode: int) -> None:
        self.episode = episode % self.episodes
        self.seek(0)

    def seek(self, time: float) -> None:
        self.time, self._rested = min(max(time, 0), self.length), 0

    def step(self, steps: int) -> None:
        self.paused = True
        self.seek((floor(self.time) if steps > 0 else ceil(self.time)) + steps)

    def toggle_pause(self) -> None:
        self.paused, self.time = not self.paused, floor(self.time)

    def change_speed(self, factor: float) -> None:
        self.speed = min(max(self.speed * factor, SLOWEST), FASTEST)

    def advance(self, seconds: float) -> None:
        """Play on, and after a rest at the end go to the next episode."""
        if self.paused:
            return
        if self.time < self.length:
            self.seek(self.time + seconds * self.steps_a_second)
        elif self._rested < REST_SECONDS:
            self._rested += seconds
        else:
            self.show(self.episode + 1)
