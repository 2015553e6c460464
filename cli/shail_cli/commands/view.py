import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from shail_cli.options import Force, Json
from shail_protocol.errors import ShailError

LEAST_PIXELS, MOST_PIXELS = 200, 4096


def view(
    runs: Annotated[
        list[Path], Argument(metavar="RUN...", help="A run folder, or several to compare.")
    ],
    save: Annotated[
        Path | None,
        Option(metavar="FILE.gif|.mp4|.png", help="Write a file, and open no window."),
    ] = None,
    episode: Annotated[
        str | None, Option(metavar="N|worst", help="The episode to show. By default the first.")
    ] = None,
    start: Annotated[int, Option(min=0, help="The step to start at.")] = 0,
    end: Annotated[
        int | None, Option(min=0, help="The step at which a film ends, or that a PNG shows.")
    ] = None,
    speed: Annotated[float, Option(help="Times the usual speed, from 0.0625 to 64.")] = 1,
    size: Annotated[str, Option(metavar="WIDTHxHEIGHT", help="In pixels.")] = "1120x700",
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Watch the expert, cloning and SHAIL side by side, or save that as a film."""
    from shail.common.arguments import number
    from shail_cli.output import print_json, say
    from shail_cli.progress import showing
    from shail_viewer.films import Film, save_film
    from shail_viewer.playback import FASTEST, SLOWEST, Playback
    from shail_viewer.players import load_players
    from shail_viewer.watching import watch
    from shail_viewer.window import require_display

    pixels = _parse_size(size)
    number("--speed", speed, SLOWEST, FASTEST)
    playback = Playback(load_players(runs), speed=speed)
    playback.choose(episode or str(playback.number))
    end = playback.length if end is None else min(end, playback.length)
    number("--start", start, 0, end)
    playback.seek(start)
    frames = None
    if save:
        with showing(lambda: f"drawing step {playback.time:,.0f} of {end:,}"):
            frames = save_film(Film(playback, pixels, end), save, force)
    else:
        require_display("Write a file instead, with --save replay.gif (or .mp4, or .png).")
        watch(playback, pixels)
    if as_json:
        place = {"episode": playback.number, "step": int(playback.time)}
        print_json({"file": save and str(save), "frames": frames, **place})
    elif save:
        say(f"Saved episode {playback.number} in {save}")


def _parse_size(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"\s*(\d{1,9})\s*[xX×]\s*(\d{1,9})\s*", text)
    if not found or not all(LEAST_PIXELS <= int(side) <= MOST_PIXELS for side in found.groups()):
        raise ShailError(
            f"--size got {text!r}. Write it as 960x600, "
            f"with each side from {LEAST_PIXELS} to {MOST_PIXELS}."
        )
    return int(found[1]), int(found[2])
