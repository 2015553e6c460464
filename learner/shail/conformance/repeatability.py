"""Checks that the same seeds and actions give the same episodes, however they are asked for."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from shail.common.seeds import generator
from shail.conformance.actors import Follower, ProtocolActor, usual_numbers
from shail.conformance.findings import Doubt, Skip
from shail.conformance.trial import Trial, difference
from shail.simulation.actors import Actor, SimulatedExpert
from shail.simulation.stepping import play_out
from shail_protocol.episodes import Episodes, LinearPolicies, Rollouts, Seeds
from shail_protocol.errors import ShailError, SimulatorError
from shail_protocol.watchdog import no_tick

_UNSEEDED = "Training still works, but needs more episodes and cannot be repeated."


def seeds(trial: Trial) -> str:
    if change := trial.change_on_replay:
        raise Doubt(
            f"The same seeds and actions gave other episodes: {change}. "
            f"Draw all of an episode's randomness from its seed. {_UNSEEDED}"
        )
    episodes = trial.episodes
    alone = Rollouts.join([trial.play(episodes[row : row + 1]) for row in range(2)])
    if change := difference(trial.play(episodes[:2]), alone):
        raise Doubt(
            f"An episode changed with the others in its batch: {change}. "
            f"Give each episode a random generator of its own. {_UNSEEDED}"
        )
    high = np.arange(len(episodes), dtype=np.uint64) << np.uint64(32)
    for half, family in ("low", episodes.seeds), ("high", episodes.seeds[0] ^ high):
        if _all_alike(trial, family):
            raise Doubt(
                f"{len(family)} seeds that differ in their {half} 32 bits gave one and the same "
                "episode. If the task has any randomness, seed it with all 64 bits."
            )
    return "a seed fixes its episode, and other seeds give others"


def resets(trial: Trial) -> str:
    """A reset in the middle of an episode leaves nothing of it behind."""
    wanted, earlier = trial.episodes[:1], trial.episodes[1:3][: trial.environment.max_batch]
    with trial.sim.play() as stream:
        stream.reset(earlier)
        found = play_out(stream, wanted, trial.random_actor, False, no_tick)
    if not trial.change_on_replay and (change := difference(trial.play(wanted), found)):
        raise ShailError(
            f"An episode changed when its stream had started others before: {change}. "
            "Make a reset drop everything that is running."
        )
    return "a second reset starts afresh"


def streams(trial: Trial) -> str:
    """Another stream resets after each step of ours."""
    wanted, other = trial.request(trial.episodes.seeds[:1], horizon=3), trial.episodes[1:2]
    with trial.sim.play() as ours, trial.sim.play() as theirs:

        def disturb(steps: int) -> None:
            try:
                theirs.reset(other)
            except SimulatorError as error:
                raise Doubt(f"Only one learner at a time can use this simulator. {error}") from None

        found = play_out(ours, wanted, trial.random_actor, False, disturb)
    if trial.change_on_replay:
        raise Skip("Two streams ran at once, but only seeds could show that they keep apart.")
    if change := difference(trial.play(wanted), found):
        raise ShailError(
            f"A reset on one stream changed the episode of another: {change}. "
            "Keep episodes inside their own call of Play, or refuse a second call."
        )
    return "two at once keep apart"


def rollout(trial: Trial) -> str:
    if not trial.environment.rollout:
        raise Skip("It is not offered. Training uses Play.")
    compared = []
    for who, episodes, actor, linear in _players(trial):
        steps = _roll_out(trial, episodes, linear, totals=False)
        totals = _roll_out(trial, episodes, linear, totals=True)
        played = trial.play(episodes, Follower.of(actor, steps))
        for what, expected, found in (
            ("steps", played, steps),
            ("totals", _totals(trial, played), totals),
        ):
            if not trial.change_on_replay and (change := difference(expected, found)):
                raise ShailError(
                    f"Play and Rollout gave different {what} for {who}: "
                    f"{change}. Make both use one step function, and act as LinearPolicies says."
                )
        compared.append(who)
    if not compared:
        raise Skip("With categorical features and no expert, training uses Play.")
    if trial.change_on_replay:
        raise Doubt("Its replies are well formed, but only seeds could show that Play agrees.")
    return f"agrees with Play for {', '.join(compared)}"


def _roll_out(
    trial: Trial, episodes: Episodes, policies: LinearPolicies | None, totals: bool
) -> Rollouts:
    if totals:
        episodes = replace(episodes, columns=tuple(trial.environment.signal_names))
    chunks = trial.sim.client.rollout(trial.environment, episodes, policies, totals)
    return Rollouts.join(list(chunks))


def _players(trial: Trial) -> Iterator[tuple[str, Episodes, Actor, LinearPolicies | None]]:
    environment, episodes = trial.environment, trial.episodes
    for expert in environment.experts:
        advised = replace(episodes, expert=expert.name)
        yield f"the expert {expert.name}", advised, SimulatedExpert(expert.name), None
    if trial.rolls_out_policies:
        for who, policies in _policies(trial):
            yield who, episodes, ProtocolActor(environment.action_space, policies), policies


def _policies(trial: Trial) -> Iterator[tuple[str, LinearPolicies]]:
    """Random ones, scaled so that no one feature decides and numbers stay near their bounds."""
    space, rng = trial.environment.action_space, generator(trial.seed, "policies")
    sizes = 1 + abs(trial.played.columns["features"].astype(np.float64)).max(axis=0)
    centres, spreads = usual_numbers(space)
    scales = np.append(np.ones(space.logits), spreads / np.sqrt(len(sizes) + 1))
    weights = rng.normal(size=(3, space.width, len(sizes) + 1)) * scales[:, None]
    weights[..., :-1] /= sizes
    weights[0] = 0  # Its choices tie at every step.
    weights[:, space.logits :, -1] += centres
    players = np.arange(len(trial.episodes)) % len(weights)
    greedy = LinearPolicies(weights, players, spreads=spreads / 2)
    yield "greedy policies", greedy
    yield "sampling policies", replace(greedy, sample=True)
    if "network" in trial.environment.rollout_policies:
        layers = (
            (rng.normal(size=(len(sizes), 8)) / sizes[:, None], rng.normal(size=8)),
            (rng.normal(size=(8, 5)) / 2, rng.normal(size=5)),
            (rng.normal(size=(5, space.width)) * scales / 2, rng.normal(size=space.width) * scales),
        )
        yield "greedy networks", replace(greedy, layers=layers)
        yield "sampling networks", replace(greedy, layers=layers, sample=True)


def _totals(trial: Trial, played: Rollouts) -> Rollouts:
    """What `Rollout` should reply if asked for the totals of these episodes."""
    results = played.rows_before + 1
    sums = {
        name: np.add.reduceat(played.columns[name][results].astype(np.float64), played.first_steps)
        for name in trial.environment.signal_names
    }
    return Rollouts(played.lengths, played.endings, sums)


def _all_alike(trial: Trial, family: Seeds) -> bool:
    """Whether these seeds, under the same draws of actions, all give one episode."""
    played = trial.play(
        replace(trial.episodes, seeds=family), replace(trial.random_actor, in_unison=True)
    )
    return bool((played.lengths == played.lengths[0]).all()) and all(
        not np.ptp(column.astype(np.float64).reshape(len(family), -1), axis=0).any()
        for column in played.columns.values()
        if column.size
    )
