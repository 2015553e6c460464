"""Replays as GIF, MP4 or PNG files. They need no display, and hold one frame at a time."""

from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from math import ceil
from pathlib import Path

import numpy as np
import pygame
from PIL import GifImagePlugin, Image

from shail.common.signals import stops_deferred
from shail.common.storage import refuse_to_overwrite, staged
from shail_protocol.errors import ShailError
from shail_protocol.extras import needing
from shail_viewer.playback import REST_SECONDS, Playback
from shail_viewer.screen import Screen
from shail_viewer.window import Size

GIF_RATE, MP4_RATE = 20, 30
"""Frames a second."""
_UNCHANGED = 255
"""The transparent colour of a GIF, through which the frame before shows."""
_COMMON = 96
"""How many of a GIF's colours are simply the commonest."""


@dataclass
class Film:
    """The stretch of a replay from where it stands to the step `end`."""

    playback: Playback
    size: Size
    end: int

    def __post_init__(self) -> None:
        self._start = self.playback.time
        self._screen = Screen(pygame.Surface(self.size, depth=32), self.playback, keys=False)

    def count(self, rate: int) -> int:
        """The number of frames, at `rate` a second."""
        return ceil((self.end - self._start) * rate / self.playback.steps_a_second) + 1

    def frame(self, index: int, rate: int) -> Image.Image:
        return self.at(min(self._start + index * self.playback.steps_a_second / rate, self.end))

    def at(self, time: float) -> Image.Image:
        self.playback.seek(time)
        self._screen.draw()
        pixels = pygame.image.tobytes(self._screen.canvas.surface, "RGB")
        return Image.frombytes("RGB", self.size, pixels)


def save_film(film: Film, path: Path, force: bool = False) -> int:
    """Write the kind of file that the path's ending names, and give its number of frames."""
    writers: dict[str, Callable[[Film, Path], int]] = {".gif": _gif, ".mp4": _mp4, ".png": _png}
    if path.suffix.lower() not in writers:
        raise ShailError(f"Cannot tell what to save as {path}. End it in .gif, .mp4 or .png.")
    refuse_to_overwrite(path, force)
    with staged(path) as draft:
        return writers[path.suffix.lower()](film, draft)


def _png(film: Film, path: Path) -> int:
    film.at(film.end).save(path, "PNG")
    return 1


def _gif(film: Film, path: Path) -> int:
    """Pillow's own `save` keeps every frame until the end, so this writes them one by one."""
    count, palette = film.count(GIF_RATE), _palette(film)
    shown = np.full(film.size[::-1], _UNCHANGED, np.uint8)
    with path.open("wb") as file:
        for index in range(count):
            frame = film.frame(index, GIF_RATE).quantize(palette=palette, dither=Image.Dither.NONE)
            if not index:
                file.writelines(GifImagePlugin.getheader(frame, info={"loop": 0})[0])
            colours = np.asarray(frame)
            change = Image.fromarray(np.where(colours == shown, _UNCHANGED, colours))
            milliseconds = 1000 * (REST_SECONDS if index == count - 1 else 1 / GIF_RATE)
            options = {"duration": milliseconds, "transparency": _UNCHANGED, "disposal": 1}
            data = GifImagePlugin.getdata(change, (0, 0), **options)
            file.writelines(data)
            data.clear()  # Pillow keeps this list in a reference cycle, which is freed late.
            shown = colours
        file.write(b";")
    return count


def _palette(film: Film) -> Image.Image:
    """One set of colours for the whole GIF: the commonest, and a spread over all the others.

    Every frame is counted, since a colour that shows only for a moment may mark a collision.
    """
    levels = (64,) * 3
    counts = np.zeros(np.prod(levels), np.int64)
    for index in range(film.count(GIF_RATE)):
        pixels = np.asarray(film.frame(index, GIF_RATE))[::3, ::3].reshape(-1, 3) // 4
        counts += np.bincount(np.ravel_multi_index(tuple(pixels.T), levels), minlength=len(counts))
    by_count = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    seen = (4 * np.column_stack(np.unravel_index(by_count, levels)) + 1).astype(np.uint8)
    palette = Image.fromarray(seen[None]).quantize(_UNCHANGED - _COMMON, Image.Quantize.MAXCOVERAGE)
    spread = bytes(palette.getpalette() or [])[: 3 * (_UNCHANGED - _COMMON)]
    palette.putpalette((seen[:_COMMON].tobytes() + spread).ljust(3 * _UNCHANGED, b"\0"))
    return palette


def _mp4(film: Film, path: Path) -> int:
    with needing("video", "Saving an MP4"):
        import imageio_ffmpeg

    count = film.count(MP4_RATE)
    path.touch()  # An unwritable place fails here, with its cause.
    # H.264 needs even sides. An absolute path cannot be taken for one of ffmpeg's protocols.
    options = {"fps": MP4_RATE, "quality": 7, "macro_block_size": 2, "ffmpeg_log_level": "error"}
    with closing(imageio_ffmpeg.write_frames(str(path.resolve()), film.size, **options)) as writer:
        writer.send(None)
        for index in range(count):
            pixels = film.frame(index, MP4_RATE).tobytes()
            with stops_deferred():  # ffmpeg complains of half a frame.
                writer.send(pixels)
    # The writer never looks at how ffmpeg ended, and a broken film must not replace a good one.
    with suppress(RuntimeError):
        if imageio_ffmpeg.count_frames_and_secs(path.resolve())[0] == count:
            return count
    raise OSError("ffmpeg did not finish the film")
