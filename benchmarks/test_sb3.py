"""`fastframes.compat.sb3.ReplayBuffer` against SB3's own: alone, and inside SB3's DQN."""

from functools import partial

import ale_py
import gymnasium
import numpy as np
import pytest
from stable_baselines3 import DQN
from stable_baselines3.common import buffers
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack

from fastframes.compat.sb3 import ReplayBuffer

from . import recordings
from .feed import Feed, Source
from .machine import baseline, pinned, resident
from .peers import SB3, SB3Interface
from .timing import OURS, Operation, Subject, race
from .workers import each, filled, started, timers

pytestmark = pytest.mark.raced


class DropIn(SB3Interface):
    channel_last = True

    def buffer_class(self):
        return partial(ReplayBuffer, threads=1)


class Original(SB3):
    """Filled from contiguous stacks, which leaves the same bytes sooner."""

    def __init__(self, source: Source, capacity: int):
        super().__init__(source, capacity)
        self._strided = Feed(source, channel_last=True)

    def fill(self):
        memory = super().fill()
        self._strided.position = self.feed.position
        self.feed, self.channel_last = self._strided, True
        return memory


@pytest.fixture(scope="module")
def original(medley, transitions):
    with filled({"SB3": Original}, medley, transitions) as workers:
        yield workers


@pytest.fixture(scope="module")
def workers(original, source, transitions):
    with filled({OURS: DropIn}, source, transitions) as ours:
        yield original | ours


@pytest.mark.parametrize("size", [32, 256])
def test_sample(benchmark, workers, add_game, size):
    ours, peers = race(benchmark, timers(workers, "sampling", size))
    add_game(f"SB3 drop-in: sample({size})", "us", ours, peers, ratio=1.5)


def test_strided_add(benchmark, workers, add_game):
    ours, peers = race(benchmark, timers(workers, "adding"))
    each(workers, "check")
    add_game("SB3 drop-in: strided add", "us", ours, peers, ratio=1)


class RecordedPong(gymnasium.Env):
    """Random play, as DQN's warm-up is, without the minutes that the emulator would take."""

    observation_space = gymnasium.spaces.Box(0, 255, (84, 84, 1), np.uint8)
    action_space = gymnasium.spaces.Discrete(6)

    def __init__(self, source: Source):
        self._recording, self._step = source.open(), 0

    def reset(self, *, seed=None, options=None):
        return self._recording.frames[self._recording.newest[self._step], ..., None], {}

    def step(self, action):
        recording, step = self._recording, self._step
        self._step = (step + 1) % len(recording)
        frame = recording.frames[recording.newest[step] + 1, ..., None]
        flags = bool(recording.terminated[step]), bool(recording.truncated[step])
        return frame, float(recording.rewards[step]), *flags, {}


class Learner(Subject):
    """SB3's DQN with its default settings: a batch of 32 every four steps."""

    STEPS = 8

    def __init__(self, source: Source, count: int, buffer_class):
        self._count = count
        env = VecFrameStack(DummyVecEnv([partial(RecordedPong, source)]), recordings.STACK)
        options = {"buffer_size": count, "learning_starts": count, "device": "cpu", "seed": 0}
        with pinned():  # The buffer takes its number of threads from the affinity.
            self._model = DQN("CnnPolicy", env, replay_buffer_class=buffer_class, **options)
        self._model.set_logger(Logger(None, []))

    def fill(self) -> float:
        """Resident bytes per transition. Neither buffer touches its memory before it is used."""
        before = baseline()
        self._model.learn(self._count)
        assert self._model.replay_buffer.full
        self._model.replay_buffer.sample(32)
        return (resident() - before) / self._count

    def use_emulator(self) -> None:
        gymnasium.register_envs(ale_py)
        env = make_atari_env("PongNoFrameskip-v4", seed=0)
        self._model.set_env(VecFrameStack(env, recordings.STACK))
        self._learn()

    def _learn(self) -> None:
        self._model.learn(self.STEPS, reset_num_timesteps=False)

    def learning(self) -> Operation:
        return Operation(self._learn, steps=self.STEPS)

    def weights(self) -> tuple[int, np.ndarray]:
        return self._model._n_updates, self._model.policy.parameters_to_vector()


def test_dqn_on_pong(benchmark, share, transitions, add_row):
    classes = {"SB3": buffers.ReplayBuffer, OURS: ReplayBuffer}
    makers = {name: partial(Learner, buffer_class=kind) for name, kind in classes.items()}
    with started(makers, share(recordings.load, "Pong"), transitions) as workers:
        memory = each(workers, "fill")
        each(workers, "use_emulator")
        ours, peers = race(benchmark, timers(workers, "learning"), rounds=200)
        (updates, weights), (_, our_weights) = each(workers, "weights").values()
    assert updates > 0
    assert np.array_equal(our_weights, weights), "the two agents didn't do the same work"
    add_row("SB3's DQN on Pong: memory", "B", memory.pop(OURS), memory, ratio=100)
    add_row("SB3's DQN on Pong: training step", "us", ours, peers, ratio=1)
