"""The environments that are recorded, each with the policy that plays it."""

import contextlib
import itertools
import math
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

# One line an episode: its seed, its score, and a digit for each action. See pong_log.py.
PONG_LOG = Path(__file__).with_name("trained-pong.txt")

# An endless run of (frame, action, reward, terminated, truncated). A reset has the action None.
Play = Iterator[tuple]


def _play(env, act: Callable[[], object]) -> Play:
    with env:
        for episode in itertools.count():
            yield env.reset(seed=None if episode else 0)[0], None, 0, False, False
            terminated = truncated = False
            while not (terminated or truncated):
                action = act()
                frame, reward, terminated, truncated, _ = env.step(action)
                yield frame, action, reward, terminated, truncated


def atari(game: str, rgb: bool, steps: int) -> Play:
    import ale_py
    import gymnasium

    gymnasium.register_envs(ale_py)
    if rgb:
        env = gymnasium.make(f"ALE/{game}-v5")
    else:
        env = gymnasium.wrappers.AtariPreprocessing(gymnasium.make(f"ALE/{game}-v5", frameskip=1))
    actions = np.random.default_rng(0).integers(env.action_space.n, size=steps)
    return _play(env, iter(actions).__next__)


def vizdoom() -> Play:
    """Random play in a textured maze, where nearly every step moves the camera."""
    import cv2
    import gymnasium
    from vizdoom import gymnasium_wrapper

    def shrink(obs):
        grey = cv2.cvtColor(obs["screen"], cv2.COLOR_RGB2GRAY)
        return cv2.resize(grey, (84, 84), interpolation=cv2.INTER_AREA)

    gymnasium.register_envs(gymnasium_wrapper)
    # The engine writes its settings into the working folder.
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        env = gymnasium.make("VizdoomMyWayHome-v1", frame_skip=4)
        space = gymnasium.spaces.Box(0, 255, (84, 84), np.uint8)
        env = gymnasium.wrappers.TransformObservation(env, shrink, space)
        env.action_space.seed(0)
        yield from _play(env, env.action_space.sample)


def car_racing() -> Play:
    """An unsteady driver who follows the road. Under random play the screen hardly scrolls."""
    import gymnasium

    env = gymnasium.make("CarRacing-v3", continuous=False)
    rng = np.random.default_rng(0)
    coast, right, left, gas = range(4)

    def drive():
        hull, road = env.unwrapped.car.hull, np.array(env.unwrapped.track)[:, 2:]
        offsets = road - tuple(hull.position)
        x, y = offsets[(np.hypot(*offsets.T).argmin() + 4) % len(road)]
        turn = math.remainder(math.atan2(-x, y) - hull.angle, math.tau)
        if rng.random() < 0.1:
            return rng.integers(env.action_space.n)
        if abs(turn) > 0.15:
            return left if turn > 0 else right
        return gas if hull.linearVelocity.length < 45 else coast

    return _play(env, drive)


def control(domain: str, task: str, depth: bool = False) -> Play:
    """Random play of dm_control as DrQ-v2 sees it: 84x84, channel-first, action repeat 2."""
    os.environ.setdefault("MUJOCO_GL", "osmesa")
    from dm_control import suite

    env = suite.load(domain, task, task_kwargs={"random": 0})
    spec, rng = env.action_spec(), np.random.default_rng(0)

    def render():
        picture = env.physics.render(84, 84, camera_id=0, depth=depth)
        return picture[None] if depth else picture.transpose(2, 0, 1)

    with contextlib.ExitStack() as stack:
        stack.callback(env.physics.free)  # At exit it is too late to free the renderer.
        while True:
            step = env.reset()
            yield render(), None, 0, False, False
            while not step.last():
                action = rng.uniform(spec.minimum, spec.maximum).astype(np.float32)
                reward = env.step(action).reward + (step := env.step(action)).reward
                yield render(), action, reward, False, step.last()


def crafter() -> Play:
    """Random play in a world of tiles, which scrolls by whole tiles and is noisy at night."""
    import crafter

    env, rng = crafter.Env(seed=0), np.random.default_rng(0)
    while True:
        yield env.reset(), None, 0, False, False
        done = False
        while not done:
            action = rng.integers(env.action_space.n)
            frame, reward, done, _ = env.step(action)
            yield frame, action, reward, done, False


def pong_emulator(size: int, stack: int):
    """One game as the training harness plays it, without sticky actions."""
    from ale_py.vector_env import AtariVectorEnv

    options = {"img_height": size, "img_width": size, "stack_num": stack}
    return AtariVectorEnv("pong", 1, num_threads=1, repeat_action_probability=0, **options)


def trained_pong() -> Play:
    """The logged actions of a trained agent, replayed."""
    emulator = pong_emulator(84, 1)
    for line in itertools.cycle(PONG_LOG.read_text().splitlines()):
        seed, score, actions = line.split()
        yield emulator.reset(seed=int(seed))[0][0, 0], None, 0, False, False
        total = 0
        for count, action in enumerate(map(int, actions), 1):
            obs, reward, terminated, truncated, _ = emulator.step(np.array([action]))
            total += reward[0]
            last = count == len(actions)
            if terminated[0] != last or (last and total != int(score)):
                raise RuntimeError(f"this ale-py does not replay episode {seed} of {PONG_LOG}")
            yield obs[0, 0], action, reward[0], terminated[0], truncated[0]
