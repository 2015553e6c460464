"""The players that a replay shows side by side, read from run folders."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from shail.policies.policy import Policy
from shail.runs.run import Run, load_run
from shail_protocol.errors import LimitError, ShailError
from shail_viewer.canvas import BLUE, GREEN, VIOLET, Colour
from shail_viewer.episode import Episode, Scale, episodes_of
from shail_viewer.scenes import choose_scene
from shail_viewer.scenes.scene import Scene

ORANGE = (255, 150, 90)
COLOURS = {"expert": BLUE, "il": VIOLET, "source": ORANGE, "policy": GREEN}
RUN_COLOURS = (GREEN, VIOLET, ORANGE, (255, 130, 190), (90, 220, 230), (200, 220, 100))


@dataclass(frozen=True)
class Player:
    name: str
    about: str
    colour: Colour
    scene: Scene
    episodes: list[Episode]
    policy: Policy | None
    """None for an expert, of which only the actions are known."""
    score_per_step: bool


@dataclass(frozen=True)
class Players:
    """All the players of a replay, and its heading."""

    title: str
    about: str
    all: list[Player]
    trained: list[Player]
    """Those whose results decide which episode is the worst."""

    def __post_init__(self) -> None:
        """Only episodes that all have are kept. Those of one task get one scale."""
        shared = set.intersection(*({e.number for e in player.episodes} for player in self.all))
        if not shared:
            raise ShailError("These runs have kept no episode in common. View each by itself.")
        alike = defaultdict(list)
        for player in self.all:
            player.episodes[:] = [e for e in player.episodes if e.number in shared]
            environment = player.scene.environment
            for index, episode in enumerate(player.episodes):
                alike[index, environment.features, environment.action_space].append(episode)
        for episodes in alike.values():
            scale = Scale(episodes)
            for episode in episodes:
                episode.scale = scale


def load_players(folders: Sequence[Path]) -> Players:
    """One run shows its expert, cloning and its policy. Several show each one's policy."""
    if len(folders) > len(RUN_COLOURS):
        raise LimitError(f"That is {len(folders)} runs. Compare up to {len(RUN_COLOURS)} at once.")
    runs = [load_run(folder) for folder in folders]
    for folder, run in zip(folders, runs, strict=True):
        if not run.replays or (len(runs) > 1 and "policy" not in run.replays):
            raise ShailError(
                f"{folder} holds no episodes to show: its training was cut short, or judged on "
                "none. Train again to the end, with --eval-episodes above 0."
            )
    return players_of(runs[0]) if len(runs) == 1 else _compared(runs, folders)


def players_of(run: Run) -> Players:
    players = [_player(run, who) for who in run.names if who in run.replays]
    players = players or [_player(run, who) for who in run.replays]
    return Players(run.summary.env, f"shaping  {run.summary.shaping}", players, players[-1:])


def _compared(runs: Sequence[Run], folders: Sequence[Path]) -> Players:
    names = [folder.resolve().name for folder in folders]
    names = names if len(set(names)) == len(names) else [str(folder) for folder in folders]
    policies = [
        replace(_player(run, "policy"), name=name, colour=colour)
        for run, name, colour in zip(runs, names, RUN_COLOURS, strict=False)
    ]
    settings = [run.settings for run in runs]
    same_episodes = len({(s.environment.name, s.seed, *s.options.items()) for s in settings}) == 1
    notes = ["the same episodes" if same_episodes else "different episodes"]
    if len({run.summary.shaping for run in runs}) > 1:
        notes.append("each with its own shaping reward")
    one_expert = same_episodes and len({s.expert for s in settings}) == 1
    expert = [_player(runs[0], "expert")] if one_expert and "expert" in runs[0].replays else []
    title = ", ".join(dict.fromkeys(run.summary.env for run in runs))
    return Players(title, ", ".join(notes), expert + policies, policies)


def _player(run: Run, who: str) -> Player:
    settings, episodes = run.settings, episodes_of(run.replays[who])
    pairs = f"{run.summary.pairs:,} pairs"
    taught_by = f"{pairs} + shaping" if settings.is_shaped else pairs
    about = {
        "expert": settings.expert or "",
        "il": pairs,
        "source": taught_by,
        "policy": "shaping alone" if settings.method == "rl" else taught_by,
    }
    return Player(
        run.names.get(who, "cloning"),
        about[who],
        COLOURS[who],
        choose_scene(settings.environment, episodes[0], settings.score),
        episodes,
        {"il": run.il, "source": run.source, "policy": run.policy}.get(who),
        settings.score_per_step,
    )
