"""Q-learning on Freeway, where half of every batch is demonstrations and half the agent's own play.

pip install "fastframes[atari]" torch
python demonstrations_and_play.py --steps 50000
"""

import argparse
import copy

import ale_py
import gymnasium as gym
import numpy as np
import torch
from torch import nn

from fastframes import FrameStack, Mix, RecordTransitions, ReplayBuffer, Transform

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=50_000)
parser.add_argument("--demonstrated", type=int, default=4000)
options = parser.parse_args()
UP = 1

gym.register_envs(ale_py)
rng = np.random.default_rng(0)
as_floats = Transform(dtype="float32")


def play(buffer, policy, steps):
    """Record `steps` steps of `policy`, and pause after each."""
    screens = gym.wrappers.AtariPreprocessing(gym.make("ALE/Freeway-v5", frameskip=1))
    env = RecordTransitions(FrameStack(screens, 4), buffer)
    obs, score = env.reset(seed=0)[0], 0
    for step in range(steps):
        obs, reward, terminated, truncated, _ = env.step(policy(obs))
        score += reward
        if terminated or truncated:
            print(f"step {step + 1}: score {score:.0f}")
            obs, score = env.reset()[0], 0
        yield step


def mostly_greedy(obs):
    if rng.random() < 0.05:
        return int(rng.integers(3))
    with torch.no_grad():
        return int(network(torch.from_numpy(as_floats(obs))[None]).argmax())


demonstrations, own = ReplayBuffer(1e6), ReplayBuffer(1e6)
for _ in play(demonstrations, lambda obs: UP, options.demonstrated):
    pass

network = nn.Sequential(
    *(nn.Conv2d(4, 16, 8, 4), nn.ReLU(), nn.Conv2d(16, 32, 4, 2), nn.ReLU(), nn.Flatten()),
    *(nn.Linear(32 * 9 * 9, 256), nn.ReLU(), nn.Linear(256, 3)),
)
optimizer = torch.optim.Adam(network.parameters(), 1e-4)
mix = Mix([demonstrations, own], [1, 1], seed=0)
batches = mix.batches(32, n_step=5, transform=as_floats, device="cpu")
for step in play(own, mostly_greedy, options.steps):
    if step % 1000 == 0:
        frozen = copy.deepcopy(network)
    if step % 4 == 3:
        batch = next(batches)
        with torch.no_grad():
            target = batch.reward + batch.discount * frozen(batch.next_obs).amax(1)
        chosen = network(batch.obs).gather(1, batch.action[:, None])[:, 0]
        optimizer.zero_grad()
        nn.functional.huber_loss(chosen, target).backward()
        optimizer.step()

ours, plain = (demonstrations.stats()[key] + own.stats()[key] for key in ("nbytes", "dense_nbytes"))
print(f"memory: {ours:,} bytes; plain arrays: {plain:,}")
