"""DQN with Ape-X's actors (Horgan et al., 2018), which send packets and their first priorities."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

import fastframes
from fastframes.harness._algorithms.base import Metrics
from fastframes.harness._algorithms.dqn import LEAST_PRIORITY, DQNOptions
from fastframes.harness._envs.vectors import Episode
from fastframes.harness._ray.actors import ActingWorker, PooledLearners, Seat, publish
from fastframes.harness._runtime.devices import to_tensor

PACKET_STEPS = 50  # of each environment. Every packet repeats one stack for each.
_WEIGHTS_EVERY = 2  # packets of each worker. The weights are far larger than a packet.
_MOST_EPSILON = 0.4

Floats = NDArray[np.floating[Any]]


class _Played(NamedTuple):
    packet: bytes
    episodes: list[Episode]


def epsilons(options: DQNOptions, steps: int) -> Floats:
    """Each environment's: from 1 at first to a geometric ladder from 0.4 to `epsilon_final`."""
    rung = np.linspace(1, 0, options.envs)[::-1]
    least = options.epsilon_final
    final = max(_MOST_EPSILON, least) ** (1 - rung) * least**rung
    result: Floats = final + (1 - final) * max(0.0, 1 - steps / options.epsilon_steps)
    return result


def n_step_targets(
    rewards: Floats, next_values: Floats, ended: NDArray[np.bool_], gamma: float, n_step: int
) -> Floats:
    """Over (time, environment). Windows stop at an episode's end and at the last row."""
    targets = rewards + gamma * next_values
    for _ in range(min(n_step, len(rewards)) - 1):
        targets[:-1] = np.where(ended[:-1], targets[:-1], rewards[:-1] + gamma * targets[1:])
    return targets


class Explorer(ActingWorker):
    def start(self, seat: Seat, seed: int) -> None:
        super().start(seat, seed)
        self._writer = fastframes.TransitionWriter()

    def play(self, steps: int, weights: Any) -> _Played:
        self.follow(weights)
        options, envs, (dqn,) = self.options, self.learners.envs, self.learners.members
        chances = torch.from_numpy(epsilons(options, steps)[self.rows])
        rewards, values, next_values = np.zeros((3, PACKET_STEPS, len(chances)))
        ended = np.zeros(rewards.shape, bool)

        def q_of(obs: Any) -> Any:
            return dqn.network(to_tensor(obs, dqn.device))

        q = q_of(envs.obs[0])
        for time in range(PACKET_STEPS):
            choices = dqn.explore(q, chances)
            (step,) = envs.step([dqn.network.distribution.to_env(choices)])
            dqn.store(step, self._writer)
            values[time] = q.gather(1, choices[:, None])[:, 0].numpy()
            q = q_of(envs.obs[0])
            after = q_of(step.next_obs) if step.truncated.any() else q
            next_values[time] = np.where(step.terminated, 0, after.amax(1).numpy())
            rewards[time], ended[time] = step.reward, step.terminated | step.truncated
        priorities = None
        if options.prioritized:
            targets = n_step_targets(rewards, next_values, ended, options.gamma, options.n_step)
            priorities = np.abs(targets - values).ravel() + LEAST_PRIORITY
        return _Played(self._writer.flush(priorities), envs.take_episodes())


class RayDQN(PooledLearners):
    """Workers play while the learner updates, but each waits for it after one packet.

    So `train_every` holds as it does without Ray, and nothing queues.
    """

    worker_type = Explorer

    @property
    def most_iteration_steps(self) -> int:
        return super().most_iteration_steps + PACKET_STEPS * int(self.options.envs)

    def _open(self, seed: int) -> None:
        super()._open(seed)
        self._packets, self._weights = 0, publish(self)
        for worker in range(len(self._pool.shares)):
            self._pool.ask(worker, self._weights)

    def _iterate(self, end: int) -> tuple[list[Episode], list[Metrics]]:
        pool, count, (dqn,) = self._pool, len(self._pool.shares), self.members
        episodes, updates, start, received = [], [], self.steps, 0
        while self.steps < end:
            worker, played = pool.answer()
            self._packets += 1
            if self._packets % (_WEIGHTS_EVERY * count) == 0:
                self._weights = publish(self)
            pool.ask(worker, self._weights)
            envs = len(dqn.replay.ingest(played.packet)) // PACKET_STEPS
            received += len(played.packet)
            # The others explore too much for their scores to say what was learned.
            if worker >= count - max(1, count // 3):
                episodes += played.episodes
            for _ in range(PACKET_STEPS):
                self.count(envs)
                updates.append(dqn.catch_up(envs))
        self.recent_obs = [dqn.replay.get(dqn.replay.ids[-self.options.envs :], fields=["obs"]).obs]
        return episodes, [
            *updates,
            {"packet_bytes_per_transition": received / (self.steps - start)},
        ]
