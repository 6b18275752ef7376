"""Learn to reach any goal image from aimless play, with goals taken from later in each episode.

pip install fastframes torch
python reaching_goals.py --updates 2000
"""

import argparse

import numpy as np
import torch
from torch import nn

from fastframes import ReplayBuffer, Transform

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--updates", type=int, default=2000)
options = parser.parse_args()
STEPS, MOVES = 40, np.array([[0, 3], [0, -3], [3, 0], [-3, 0]])
rng = np.random.default_rng(0)


def picture(place):
    image = np.zeros((32, 32, 3), np.uint8)
    image[place[0] : place[0] + 5, place[1] : place[1] + 5] = 255, 160, 0
    return image


def moved(place, action):
    return (place + MOVES[action]).clip(3, 24)


data = ReplayBuffer(100_000, seed=0)
for _ in range(200):
    places, actions = [3 * rng.integers(1, 9, 2)], rng.integers(4, size=STEPS // 4).repeat(4)
    for action in actions:
        places.append(moved(places[-1], action))
    data.add_episode([picture(place) for place in places], actions, np.zeros(STEPS), False)


def steps_and_goals():
    """Each row is a step, and one of its episode's next six."""
    for _ in range(options.updates):
        ids = rng.choice(np.flatnonzero(np.arange(len(data)) % STEPS < STEPS - 6), 64)
        yield np.stack([ids, ids + rng.integers(1, 7, len(ids))], 1)


policy = nn.Sequential(
    *(nn.Flatten(1, 2), nn.Conv2d(6, 16, 4, 4), nn.ReLU(), nn.Flatten()),
    *(nn.Linear(16 * 8 * 8, 128), nn.ReLU(), nn.Linear(128, len(MOVES))),
)
optimizer = torch.optim.Adam(policy.parameters(), 1e-3)
transform = Transform(shift=2, channels_first=True, dtype="float32")  # A row moves as one.
reading = {"fields": ["obs", "action"], "transform": transform, "device": "cpu"}
for batch in data.batches(sampler=steps_and_goals(), **reading):
    optimizer.zero_grad()
    nn.functional.cross_entropy(policy(batch.obs), batch.action[:, 0]).backward()
    optimizer.step()

reached = 0
for place, goal in 3 * rng.integers(1, 9, (100, 2, 2)):
    for _ in range(20):
        if (place != goal).any():
            pair = torch.from_numpy(transform([[picture(place), picture(goal)]]))
            place = moved(place, int(policy(pair).argmax()))
    reached += (place == goal).all()
print(f"reached {reached} of 100 goals")
print(f"memory: {data.nbytes:,} bytes; plain arrays: {data.stats()['dense_nbytes']:,}")
