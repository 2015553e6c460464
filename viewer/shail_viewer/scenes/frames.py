"""A scene for any simulator that draws its own pictures."""

import numpy as np
import pygame
from pygame import FRect

from shail_viewer.canvas import WELL, Canvas, Colour
from shail_viewer.episode import Episode
from shail_viewer.scenes.scene import Scene


class Frames(Scene):
    def suits(self, episode: Episode) -> bool:
        shape = np.shape(episode.columns.get("frame", [0])[0])
        return shape[2:] == (3,) and 0 not in shape

    def draw(
        self, canvas: Canvas, area: FRect, episode: Episode, time: float, colour: Colour
    ) -> None:
        frame = np.ascontiguousarray(episode.columns["frame"][int(time)], np.uint8)
        height, width, _ = frame.shape
        canvas.box(area, WELL)
        picture = pygame.image.frombuffer(frame.data, (width, height), "RGB")
        canvas.picture(picture, area, smooth=width > area.width * canvas.zoom / 2)
