"""How a policy, or an expert, does on episodes that training never saw."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from math import inf

import numpy as np

from shail.common.arguments import require_kind, whole_number
from shail.common.seeds import Series
from shail.data.demonstrations import Demonstrations
from shail.policies.encoding import Encoding
from shail.policies.policy import Policy
from shail.rewards.reward import Reward, Steps
from shail.runs.agreement import agreement
from shail.runs.loops import LoopGuard
from shail.runs.replays import Replay
from shail.runs.results import Result
from shail.runs.run import Run
from shail.runs.safety import penalised_signals
from shail.runs.tally import Tally
from shail.settings import MOST_EPISODES, Settings, default_episodes
from shail.simulation.actors import Actor, Expert, ExpertFunction, Policies
from shail.simulation.budget import Budget, BudgetSpent
from shail.simulation.simulator import EndlessEpisode, Simulator
from shail_protocol.actions import ActionPart
from shail_protocol.environment import Environment, Feature
from shail_protocol.episodes import Rollouts, Seeds
from shail_protocol.errors import ShailError, listing

type Player = Policy | Expert

REPLAYS = 8
_EPISODES_AT_ONCE = 2**16


@dataclass
class Judge:
    """Measures every player in the same way, on the same episodes."""

    simulator: Simulator
    settings: Settings
    shaping: Reward | None
    seed: int
    training_pairs: Demonstrations
    test_pairs: Demonstrations | None = None

    def __post_init__(self) -> None:
        score = self.settings.score
        self.score = Reward(score, self.simulator.environment, "score") if score else None
        self._guard = LoopGuard(self.simulator)

    def draw_test_pairs(self, expert: str | ExpertFunction, episodes: int, budget: Budget) -> None:
        """Have the expert show pairs to measure test accuracy on, unless there are some."""
        if episodes and not self.test_pairs:
            with suppress(BudgetSpent):
                self.test_pairs = self.simulator.demonstrate(
                    min(10 * episodes, 10_000), expert, self.seed, test=True, tick=budget.spend
                )

    def accuracies(self, player: Player) -> Result:
        """The part of a result that needs no simulator."""
        policy = player if isinstance(player, Policy) else None
        space = self.simulator.environment.action_space
        return agreement(policy, space, self.training_pairs, self.test_pairs)

    def measure(self, player: Player, episodes: int, budget: Budget) -> Result:
        return self.compare({"policy": player}, episodes, budget)["policy"]

    def compare(
        self, players: Mapping[str, Player], episodes: int, budget: Budget
    ) -> dict[str, Result]:
        tallies = self.play(players, episodes, budget)
        return {who: tally.fill(self.accuracies(players[who])) for who, tally in tallies.items()}

    def play(
        self, players: Mapping[str, Player], episodes: int, budget: Budget, against: str = ""
    ) -> dict[str, Tally]:
        """Where the budget runs out, the tallies cover the episodes that everyone has finished.

        An episode that never ends is an error for `policy`. Any other player is then marked as
        endless, and plays no more. The others are paired with the one `against`.
        """
        environment, per_step = self.simulator.environment, self.settings.score_per_step
        penalised = {}
        if self.shaping and episodes:
            penalised = penalised_signals(self.shaping, environment, self.training_pairs)
        tallies = {who: Tally(environment, self._rewards, per_step, penalised) for who in players}
        with suppress(BudgetSpent):
            for seeds in self._batches(episodes, budget):
                ahead = {who: tally.with_new_batch() for who, tally in tallies.items()}
                for who, tally in ahead.items():
                    try:
                        if not tally.endless:
                            self._add(tally, players[who], seeds, budget)
                    except EndlessEpisode:
                        if who == "policy":
                            raise
                        tally.endless = True
                for who in ahead.keys() - {against} if against else ():
                    ahead[who].pair_with(ahead[against])
                tallies = ahead
        return tallies

    def episodes_to_keep(self, result: Result) -> list[int]:
        """The numbers of a player's worst episodes, and of the first few to show what is usual."""
        is_bulky = "frame" in self.simulator.environment.extras
        usual = range(1, min(-(-result.episodes // 20), 1 if is_bulky else REPLAYS) + 1)
        return list(dict.fromkeys([*result.worst_episodes[: 1 if is_bulky else REPLAYS], *usual]))

    def replay(self, player: Player, numbers: list[int], budget: Budget) -> Replay | None:
        """These of the episodes that `measure` plays, in full. If time is short, the first ones."""
        environment = self.simulator.environment
        columns = [*environment.observed, *environment.signal_names, *environment.extras]
        chunks: list[Rollouts] = []
        seeds = (
            Series(self.seed, "evaluation").take(1) + np.array(numbers, np.uint64) - np.uint64(1)
        )
        size = 1 if budget.deadline < inf else max(len(seeds), 1)
        with suppress(BudgetSpent):
            for start in range(0, len(seeds), size):
                episodes = self.simulator.episodes(seeds[start : start + size], columns, test=True)
                chunks += self.simulator.roll_out(episodes, _actor(player), tick=budget.spend)
        if not chunks:
            return None
        rollouts = Rollouts.join(chunks)
        steps = Steps.of(environment, rollouts)
        rewards = {name: reward.of_steps(steps) for name, reward in self._rewards.items()}
        return Replay(rollouts, rewards, tuple(numbers[: len(rollouts)]))

    @property
    def _rewards(self) -> dict[str, Reward]:
        rewards = {"shaping": self.shaping, "score": self.score}
        return {name: reward for name, reward in rewards.items() if reward}

    def _batches(self, count: int, budget: Budget) -> Iterator[Seeds]:
        """Where a batch may never be finished, they start with one episode and grow."""
        series, done = Series(self.seed, "evaluation"), 0
        is_timed = budget.deadline < inf
        is_sure = not (is_timed or self.simulator.environment.open_ended)
        while done < count:
            size = count if is_sure else max(done if is_timed else 7 * done, 1)
            seeds = series.take(min(count - done, size, _EPISODES_AT_ONCE))
            done += len(seeds)
            yield seeds

    def _add(self, tally: Tally, player: Player, seeds: Seeds, budget: Budget) -> None:
        episodes = self.simulator.episodes(seeds, tally.columns, test=True)
        if self.simulator.environment.open_ended:
            chunks = self._guard.roll_out(episodes, _actor(player), budget.spend)
        else:
            chunks = self.simulator.roll_out(episodes, _actor(player), tally.totals, budget.spend)
        for chunk in chunks:
            tally.add(chunk)


def _actor(player: Player) -> Actor:
    return Policies(player) if isinstance(player, Policy) else player


def evaluate(
    sim: Simulator,
    run: Run,
    episodes: int | None = None,
    *,
    sample: bool | None = None,
    seed: int | None = None,
    test_demos: Demonstrations | None = None,
    budget: Budget | None = None,
) -> Result:
    """Measure a run's policy. By default this repeats the run's own evaluation."""
    require_kind("sim", sim, Simulator)
    policy, episodes = playable_policy(sim, run, sample), episodes_to_play(sim, run, episodes)
    return judge_of(sim, run, seed, test_demos).measure(policy, episodes, budget or Budget())


def playable_policy(sim: Simulator, run: Run, sample: bool | None) -> Policy:
    require_kind("run", run, Run)
    environment, policy = sim.environment, run.policy
    require_same_task(policy, environment)
    if policy.masked and not environment.legal:
        raise ShailError(
            f"The policy was trained with legal actions, and {environment.name} gives none. "
            "Use the simulator and the options that it was trained with."
        )
    return policy if sample is None else replace(policy, sample=sample)


def episodes_to_play(sim: Simulator, run: Run, wanted: int | None = None) -> int:
    if wanted is None:
        return run.settings.eval_episodes or default_episodes(sim.environment)
    return whole_number("episodes", wanted, 1, MOST_EPISODES)


def judge_of(
    sim: Simulator, run: Run, seed: int | None, test_demos: Demonstrations | None
) -> Judge:
    """One that measures as the run was measured."""
    settings, environment = run.settings, sim.environment
    if test_demos is not None:
        require_kind("test_demos", test_demos, Demonstrations)
        test_demos.require_fit(environment)
    shaping = Reward(settings.shaping, environment, "shaping") if settings.shaping else None
    seed = settings.seed if seed is None else seed
    training = settings.retime(run.demonstrations)
    judge = Judge(
        sim, settings, shaping, seed, training, test_demos and settings.retime(test_demos)
    )
    if settings.expert and not settings.had_test_demos:
        judge.draw_test_pairs(settings.expert, episodes_to_play(sim, run), Budget())
    return judge


def require_same_task(policy: Policy, environment: Environment) -> None:
    """A feature may go by its name on one side, and by its alias on the other."""
    for what, own, found in (
        ("features", policy.features, environment.features),
        ("candidates' attributes", policy.candidates, environment.candidates),
    ):
        if len(own) != len(found) or not all(map(_is_same, own, found, strict=True)):
            names = (Encoding(some).names or ["none"] for some in (own, found))
            _refuse(what, next(names), next(names), environment)
    trained, offered = (
        [word for part in space.parts for word in _described(part, space.is_single_choice)]
        for space in (policy.action_space, environment.action_space)
    )
    if trained != offered:
        _refuse("actions", trained, offered, environment)


def _is_same(one: Feature, other: Feature) -> bool:
    is_namesake = one.name in (other.name, other.alias) or one.alias == other.name
    return is_namesake and one.categories == other.categories


def _described(part: ActionPart, is_alone: bool) -> list[str]:
    if part.choices:
        return [choice if is_alone else f"{part.name}={choice}" for choice in part.choices]
    low, high = map(float, part.bounds)
    return [f"{part.name} ({part.kind.lower()}, from {low} to {high})"]


def _refuse(what: str, trained: list[str], found: list[str], environment: Environment) -> None:
    raise ShailError(
        f"The policy has the {what} {listing(trained)}, but {environment.name} has "
        f"{listing(found)}. Use the simulator and the options that it was trained with."
    )
