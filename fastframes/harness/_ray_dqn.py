"""DQN with Ape-X's actors (Horgan et al., 2018), which send packets and their first priorities."""

import contextlib
from collections.abc import Generator
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

import fastframes
from fastframes.harness._agent import Iteration, to_tensor
from fastframes.harness._dqn import _LEAST_PRIORITY, DQN
from fastframes.harness._envs import Envs, Episode, Observations, to_array
from fastframes.harness._networks import Network
from fastframes.harness._optim import Schedule
from fastframes.harness._options import DQNOptions
from fastframes.harness._ray_actors import Pool, Seat, Worker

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


class Explorer(Worker[DQNOptions, Network]):
    network_type = Network

    def __init__(self, seat: Seat, options: DQNOptions) -> None:
        super().__init__(seat, options)
        self._writer = fastframes.TransitionWriter()

    def play(self, steps: int) -> _Played:
        envs, options, distribution = self.envs, self.options, self.networks[0].distribution
        assert isinstance(envs, Envs)
        chances = torch.from_numpy(epsilons(options, steps)[self.seat.rows])
        rewards, values, next_values = np.zeros((3, PACKET_STEPS, len(chances)))
        ended = np.zeros(rewards.shape, bool)
        obs = to_array(envs.obs)
        q = self._q(obs)
        for time in range(PACKET_STEPS):
            random = torch.randint(distribution.size, chances.shape)
            actions = torch.where(torch.rand(chances.shape) < chances, random, q.argmax(1))
            step = envs.step(distribution.to_env(actions))
            next_obs = to_array(step.next_obs)
            if not self.seat.task.images and not np.isfinite([obs, next_obs]).all():
                raise FloatingPointError("the environment gave a NaN or infinite observation")
            self._writer.add_batch(
                obs,
                actions.numpy(),
                step.reward,
                next_obs,
                step.terminated,
                step.truncated,
                streams=np.arange(len(obs)),
            )
            values[time] = q.gather(1, actions[:, None])[:, 0].numpy()
            obs = to_array(envs.obs)
            q = self._q(obs)
            after = self._q(next_obs) if step.truncated.any() else q
            next_values[time] = np.where(step.terminated, 0, after.amax(1).numpy())
            rewards[time], ended[time] = step.reward, step.terminated | step.truncated
        priorities = None
        if options.prioritized:
            targets = n_step_targets(rewards, next_values, ended, options.gamma, options.n_step)
            priorities = np.abs(targets - values).ravel() + _LEAST_PRIORITY
        return _Played(self._writer._flush(priorities), envs.take_episodes())

    def _q(self, obs: Observations) -> torch.Tensor:
        return self.networks[0].outputs(to_tensor(obs, torch.device("cpu")))


class RayDQN(DQN):
    """Workers play while the learner updates, but each waits for it after one packet.

    So `train_every` holds as it does without Ray, and nothing queues.
    """

    def iterations(self, schedule: Schedule, seed: int) -> Generator[Iteration, None, None]:
        options, (buffer,) = self.options, self.buffers
        self.begin(seed)
        with contextlib.closing(Pool(Explorer, self, seed)) as workers:
            count, packets = len(workers.shares), 0
            for worker in range(count):
                workers.ask(worker)
            while True:
                updates: list[dict[str, float]] = []
                episodes: list[Episode] = []
                start, received = self.steps, 0
                while self.steps < start + options.steps_per_iteration:
                    worker, played = workers.answer()
                    if (packets := packets + 1) % (_WEIGHTS_EVERY * count) == 0:
                        workers.publish()
                    workers.ask(worker)
                    ids = buffer.ingest(played.packet)
                    received += len(played.packet)
                    # The others explore too much for their scores to say what was learned.
                    if worker >= count - max(1, count // 3):
                        episodes += played.episodes
                    for _ in range(PACKET_STEPS):
                        updates += self.learn(len(ids) // PACKET_STEPS, schedule)
                self.recent_obs = [buffer.get(buffer.ids[-options.envs :], fields=["obs"]).obs]
                sent = {"packet_bytes_per_transition": received / (self.steps - start)}
                self.drop_batches()
                yield Iteration(episodes, self.metrics(schedule, updates) | sent)
