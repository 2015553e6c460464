"""A picture of an episode at one time: a scene for each domain, and three for any simulator."""

from shail_protocol.environment import Environment
from shail_viewer.episode import Episode
from shail_viewer.scenes.cartpole import Cart
from shail_viewer.scenes.driving import Highway
from shail_viewer.scenes.frames import Frames
from shail_viewer.scenes.handwriting import Word
from shail_viewer.scenes.queue import Queue
from shail_viewer.scenes.scene import Scene
from shail_viewer.scenes.traces import Traces


def choose_scene(environment: Environment, episode: Episode, score: str | None = None) -> Scene:
    """The first that suits. An outside simulator may have a domain's name and other columns."""
    scenes = (kind(environment, score) for kind in (Highway, Cart, Word, Frames, Queue, Traces))
    return next(scene for scene in scenes if scene.suits(episode))
