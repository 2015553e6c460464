"""What every scene offers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from pygame import FRect

from shail_protocol.environment import Environment
from shail_viewer.canvas import Canvas, Colour
from shail_viewer.episode import Episode


@dataclass(frozen=True)
class Scene(ABC):
    environment: Environment
    score: str | None
    """The expression that the teacher is judged by, if there is one."""

    watching_speed: ClassVar[float] = 15
    """Steps a second."""
    teaching_speed: ClassVar[float | None] = None
    """Steps a second that a person can keep up with, where that is known."""
    draws_between_steps: ClassVar[bool] = False
    """Whether things move smoothly from one step to the next."""

    @abstractmethod
    def suits(self, episode: Episode) -> bool: ...

    @abstractmethod
    def draw(
        self, canvas: Canvas, area: FRect, episode: Episode, time: float, colour: Colour
    ) -> None:
        """`time` runs from 0 to the episode's length, and `colour` is the player's."""

    def is_domain(self, name: str, episode: Episode, **row_shapes: tuple[int, ...]) -> bool:
        """Whether the environment has this name, and the episode has columns of these shapes."""
        columns = episode.columns
        return self.environment.name == name and all(
            column in columns and np.shape(columns[column][0]) == shape
            for column, shape in row_shapes.items()
        )
