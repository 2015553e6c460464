"""The page that goes with a file of questions, and pictures each state."""

from base64 import b64encode
from collections.abc import Iterator, Sequence
from io import BytesIO
from itertools import compress, groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pygame
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from shail.asking.questions import Questions
from shail.common.formatting import number, typeset
from shail.common.storage import staged
from shail.simulation.simulator import Simulator
from shail_protocol.actions import ActionPart, ActionSpace
from shail_protocol.environment import Feature
from shail_protocol.episodes import Flags, Floats
from shail_viewer.canvas import GREEN, HEIGHT, PAGE, Canvas
from shail_viewer.live_episode import LiveEpisode
from shail_viewer.scenes import choose_scene

PICTURE = 560, 350
MOST_FEATURES, MOST_PICTURES = 12, 200


class Card(NamedTuple):
    number: int
    step: int
    picture: str
    """A data URL, or empty."""
    features: list[tuple[str, str]]
    guess: list[tuple[str, str]]
    forbidden: list[str]
    candidates: list[list[str]]
    favourite: int
    """The policy's candidate."""


def save_page(path: Path, table: Path, sim: Simulator, questions: Questions) -> None:
    environment, space = sim.environment, sim.environment.action_space
    pictures = {} if environment.candidates else dict(_pictures(sim, questions))
    pages = Environment(loader=PackageLoader(__package__, "."), autoescape=True)
    pages.undefined = StrictUndefined
    page = pages.get_template("questions_page.html").render(
        environment=environment,
        table=table.name,
        answers=[] if environment.candidates else [(p.name, _offer(p)) for p in space.parts],
        cards=[_card(questions, at, pictures.get(at, "")) for at in range(len(questions))],
    )
    with staged(path) as draft:
        draft.write_text(page, "utf-8", errors="replace")


def _card(questions: Questions, at: int, picture: str) -> Card:
    environment, visits, pair = questions.environment, questions.visits, questions.guesses[at]
    space, row = environment.action_space, pair.features[0]
    state = list(zip(environment.feature_names, _words(environment.features, row), strict=True))
    if len(state) > MOST_FEATURES:
        state = list(compress(state, row))[:MOST_FEATURES]
    step = int(visits.times[visits.steps[questions.chosen[at]]])
    if pair.lists is not None:
        listed = [_words(environment.candidates, row) for row in pair.lists.rows]
        return Card(at + 1, step, picture, state, [], [], listed, int(pair.actions[0]))
    codes = space.columns(pair.codes(space))[0]
    guess = [
        (part.name, part.choices[int(code)] if part.choices else typeset(number(code)))
        for part, code in zip(space.parts, codes, strict=True)
    ]
    forbidden = _forbidden(space, visits.policy.allowed(pair.features, pair.legal))
    return Card(at + 1, step, picture, state, guess, forbidden, [], 0)


def _pictures(sim: Simulator, questions: Questions) -> Iterator[tuple[int, str]]:
    """Each episode is played again as far as its questions, now with what a scene needs."""
    visits, rollouts = questions.visits, questions.visits.rollouts
    steps, actions = visits.steps[questions.chosen[:MOST_PICTURES]], np.asarray(rollouts.actions)
    owners = rollouts.episode_of_step[steps]
    with sim.play() as stream:
        live = LiveEpisode(sim, stream)
        for episode, asked in groupby(np.argsort(steps).tolist(), owners.__getitem__):
            live.start(visits.seeds[[episode]])
            for at in asked:
                way = actions[rollouts.first_steps[episode] + len(live.episode) : steps[at]]
                if not live.retrace(way.tolist(), questions.guesses.features[at]):
                    break  # This simulator does not repeat itself, so a picture would mislead.
                yield at, _picture(live)


def _picture(live: LiveEpisode) -> str:
    zoom = 1.5
    surface = pygame.Surface((PICTURE[0] * zoom, HEIGHT * zoom), depth=32)
    surface.fill(PAGE)
    canvas, area = Canvas(surface, PICTURE[0]), pygame.FRect((0, 0), PICTURE)
    with canvas.clipped(area):
        scene = choose_scene(live.environment, live.episode)
        scene.draw(canvas, area, live.episode, len(live.episode), GREEN)
    drawn, file = surface.subsurface(canvas.pixels(area)), BytesIO()
    Image.frombytes("RGB", drawn.size, pygame.image.tobytes(drawn, "RGB")).save(file, "PNG")
    return f"data:image/png;base64,{b64encode(file.getvalue()).decode()}"


def _words(features: Sequence[Feature], row: Floats) -> list[str]:
    return [
        {code: name for name, code in feature.codes.items()}.get(value) or typeset(number(value))
        for feature, value in zip(features, row.tolist(), strict=True)
    ]


def _offer(part: ActionPart) -> str:
    if part.choices:
        return "one of " + ", ".join(part.choices)
    low, high = (typeset(number(float(bound))) for bound in part.bounds)
    return f"a {'whole ' * (part.kind == 'WHOLE')}number from {low} to {high}"


def _forbidden(space: ActionSpace, legal: Flags | None) -> list[str]:
    if legal is None:
        return []
    return [
        choice if space.is_single_choice else f"{space.names[at]} {choice}"
        for at, flags in space.choices.items()
        for choice, flag in zip(space.parts[at].choices, np.ravel(legal)[flags], strict=True)
        if not flag
    ]
