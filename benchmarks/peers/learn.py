"""A peer's run of one heat of the race."""
# mypy: disable-error-code="import-not-found,misc"

from collections.abc import Callable
from copy import deepcopy
from importlib import import_module
from itertools import count
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box
from imitation.algorithms.bc import BC
from imitation.algorithms.sqil import SQILReplayBuffer
from imitation.data.types import Transitions
from imitation.util.logger import configure
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from stable_baselines3.common.vec_env import VecNormalize

from peers.tuned import PEERS, Peer
from race.referee import Heat, Referee

GROWTH, LEAST_STEPS = 1.1, 100
"""A peer is scored whenever its steps have grown by this factor, and by so many."""
START_EPOCHS, MOST_EPOCHS = 100, 256


class Scoring(BaseCallback):
    """Between an update and the next steps, so that no unused step is charged."""

    def __init__(self, referee: Referee) -> None:
        super().__init__()
        self._referee, self._due = referee, 0.0

    def _on_step(self) -> bool:
        return True

    def _on_rollout_start(self) -> None:
        if self.model.num_timesteps >= self._due or self._referee.is_late:
            self._on_training_end()

    def _on_training_end(self) -> None:
        steps = self.model.num_timesteps
        self._due = max(GROWTH * steps, steps + LEAST_STEPS)
        self._referee.judge(steps, self._act)

    def _act(self, observations: Any) -> Any:
        if normalizer := self.model.get_vec_normalize_env():
            observations = normalizer.normalize_obs(observations)
        return self.model.predict(observations, deterministic=True)[0]


class SQILBuffer(SQILReplayBuffer):
    """imitation's `sample` fails on `discounts`, which Stable-Baselines3 added later."""

    def sample(self, batch_size: int, env: Any = None) -> Any:
        own = ReplayBuffer.sample(self, batch_size // 2, env)
        shown = self.expert_buffer.sample(batch_size - batch_size // 2, env)
        fields = zip(own, shown, strict=True)
        return ReplayBufferSamples(*(torch.cat(both) for both in fields if both[0] is not None))


def transitions(heat: Heat, scaled_to: Any = None) -> Any:
    """A replay holds numbers scaled from their space to between −1 and 1."""
    shown = {name: np.array(column) for name, column in heat.demonstrations.items()}
    before, after = (shown[name].astype(np.float32) for name in ("observation", "next_observation"))
    actions = shown["action"]
    if isinstance(scaled_to, Box):
        actions = 2 * (actions - scaled_to.low) / (scaled_to.high - scaled_to.low) - 1
    actions = actions.astype(np.float32) if actions.ndim > 1 else actions
    return Transitions(before, actions, np.array([{}] * len(before)), after, shown["terminated"])


def clone(
    heat: Heat, envs: Any, policy: Any, epochs: int, after_epoch: Callable[[Any], None]
) -> None:
    pairs = transitions(heat)
    if isinstance(envs, VecNormalize):
        envs.obs_rms.update(pairs.obs)
        seen = envs.normalize_obs(pairs.obs)
        pairs = Transitions(seen, pairs.acts, pairs.infos, pairs.next_obs, pairs.dones)
    with TemporaryDirectory() as folder:
        cloner = BC(
            observation_space=envs.observation_space,
            action_space=envs.action_space,
            rng=np.random.default_rng(heat.seed),
            policy=policy,
            demonstrations=pairs,
            batch_size=min(32, len(pairs)),
            custom_logger=configure(folder, []),
        )
        cloner.train(
            n_epochs=epochs, on_epoch_end=lambda: after_epoch(cloner.policy), progress_bar=False
        )


def clone_alone(heat: Heat, envs: Any, referee: Referee) -> None:
    epochs = count(1)

    def score_at_each_doubling(policy: Any) -> None:
        if next(epochs).bit_count() == 1:
            referee.judge(0, lambda seen: policy.predict(seen, deterministic=True)[0])

    clone(heat, envs, None, MOST_EPOCHS, score_at_each_doubling)


def reinforce(heat: Heat, peer: Peer, envs: Any, referee: Referee) -> None:
    settings, shown = deepcopy(dict(peer.settings)), transitions(heat, envs.action_space)
    if peer.uses == "sqil":
        settings["replay_buffer_class"] = SQILBuffer
        settings["replay_buffer_kwargs"] = {"demonstrations": shown}
    algorithm = getattr(import_module(peer.library), peer.algorithm)
    model = algorithm("MlpPolicy", envs, seed=heat.seed, **settings)
    if peer.uses == "cloning":
        clone(heat, envs, model.policy, START_EPOCHS, lambda _: None)
    elif peer.uses == "replay":
        rewards = heat.demonstrations["reward"]
        for step in zip(shown.obs, shown.next_obs, shown.acts, rewards, shown.dones, strict=True):
            model.replay_buffer.add(*map(np.asarray, step), infos=[{}])
    model.learn(peer.steps, Scoring(referee), log_interval=None)


def main() -> None:
    heat = Heat.read()
    peer = PEERS[heat.task][heat.contestant]
    import_module(peer.library)
    torch.optim.Adam([torch.zeros(1)]).step()  # It imports for seconds, which count for nobody.
    torch.set_num_threads(1)
    torch.manual_seed(heat.seed)
    envs = make_vec_env(heat.environment, peer.envs, heat.seed)
    envs = VecNormalize(envs) if peer.normalizes else envs
    with Referee(heat) as referee:
        if peer.algorithm == "BC":
            clone_alone(heat, envs, referee)
        else:
            reinforce(heat, peer, envs, referee)


if __name__ == "__main__":
    main()
