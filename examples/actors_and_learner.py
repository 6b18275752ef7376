"""Actors write Freeway into a folder, while a learner mixes it with demonstrations.

pip install "fastframes[atari]" torch
python actors_and_learner.py --updates 10000
"""

import argparse
import copy
import multiprocessing
import time
from pathlib import Path

import ale_py
import gymnasium as gym
import numpy as np
import torch
from torch import nn

from fastframes import Dataset, DatasetWriter, FrameStack, Mix, RecordTransitions, Transform

UP = 1
as_floats = Transform(dtype="float32")


def record(path, policy, options, seed, goes_on):
    """Append episodes to a file of their own for as long as `goes_on(writer)`."""
    gym.register_envs(ale_py)
    screens = gym.wrappers.AtariPreprocessing(gym.make("ALE/Freeway-v5", frameskip=1))
    screens = gym.wrappers.TimeLimit(screens, options.episode_steps)
    with DatasetWriter(path, metadata={"fps": 15}, threads=1) as writer:
        env = RecordTransitions(FrameStack(screens, 4), writer)
        obs = env.reset(seed=seed)[0]
        while goes_on(writer):
            obs, _, terminated, truncated, _ = env.step(policy(obs))
            if terminated or truncated:  # The learner can now see this episode.
                obs = env.reset()[0]


def act(number, network, options, stop):
    torch.set_num_threads(1)
    rng = np.random.default_rng(number)

    def mostly_greedy(obs):
        if rng.random() < 0.05:
            return int(rng.integers(3))
        with torch.no_grad():
            return int(network(torch.from_numpy(as_floats(obs))[None]).argmax())

    path = options.out / "play" / f"actor-{number}.ffrb"
    record(path, mostly_greedy, options, number, lambda writer: not stop.is_set())


def learn(network, demonstrations, play, options):
    optimizer = torch.optim.Adam(network.parameters(), 1e-4)
    batches = Mix([demonstrations, play], [1, 1]).batches(
        32, n_step=5, transform=as_floats, device="cpu"
    )
    for update, batch in zip(range(options.updates), batches, strict=False):
        if update % 250 == 0:
            frozen = copy.deepcopy(network)
        if update % 10 == 0 and len(new := play.refresh()):
            reward = play.get(new, fields=["reward"]).reward.sum()
            print(f"update {update}: {len(new)} new steps, with a reward of {reward:.0f}")
        with torch.no_grad():
            target = batch.reward + batch.discount * frozen(batch.next_obs).amax(1)
        chosen = network(batch.obs).gather(1, batch.action[:, None])[:, 0]
        optimizer.zero_grad()
        nn.functional.huber_loss(chosen, target).backward()
        optimizer.step()


def main(options):
    shown = options.out / "demonstrations.ffrb"
    record(
        shown, lambda obs: UP, options, 0, lambda writer: len(writer) < 2 * options.episode_steps
    )
    (options.out / "play").mkdir(exist_ok=True)
    demonstrations, play = Dataset.open(shown), Dataset.open(options.out / "play")

    network = nn.Sequential(
        *(nn.Conv2d(4, 16, 8, 4), nn.ReLU(), nn.Conv2d(16, 32, 4, 2), nn.ReLU(), nn.Flatten()),
        *(nn.Linear(32 * 9 * 9, 256), nn.ReLU(), nn.Linear(256, 3)),
    ).share_memory()  # so that the actors always play with the newest weights
    context = multiprocessing.get_context("spawn")
    stop = context.Event()
    actors = [
        context.Process(target=act, args=(number, network, options, stop), daemon=True)
        for number in range(options.actors)
    ]
    for actor in actors:
        actor.start()
    while not len(play) and all(actor.is_alive() for actor in actors):
        time.sleep(0.1)
        play.refresh()
    learn(network, demonstrations, play, options)
    stop.set()
    for actor in actors:
        actor.join()

    ours, plain = (demonstrations.stats()[k] + play.stats()[k] for k in ("nbytes", "dense_nbytes"))
    print(f"memory: {ours:,} bytes; plain arrays: {plain:,}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--out", type=Path, default=Path("freeway"), help="a later run goes on here"
    )
    parser.add_argument("--actors", type=int, default=2)
    parser.add_argument("--updates", type=int, default=10_000)
    parser.add_argument("--episode-steps", type=int, default=2048)
    main(parser.parse_args())
