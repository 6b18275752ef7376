"""An update of DrQ-v2's size, fed in four ways. `make bench-gpu` runs it.

It needs no recording: the frames are a textured scene that a camera pans over.
"""

import argparse
import itertools
from statistics import median
from time import perf_counter

import numpy as np
import torch
import torchrl.data
from gymnasium import spaces
from stable_baselines3.common.buffers import ReplayBuffer as SB3Buffer
from tensordict import TensorDict
from torch import nn

import fastframes

BATCH, ACTIONS, EPISODE, ROUNDS = 256, 6, 500, 5
_FLOOR = "already on the device"


def episodes(count):
    """Each episode's `obs`, `action`, `reward` and `next_obs`, with three RGB frames a stack."""
    rng = np.random.default_rng(0)
    for _ in range(count):
        coarse = torch.from_numpy(rng.uniform(0, 255, (1, 3, 12, 80)))
        scene = nn.functional.interpolate(coarse, (84, 84 + EPISODE + 3), mode="bilinear")[0]
        frames = np.stack([scene[..., x : x + 84].byte().numpy() for x in range(EPISODE + 3)])
        stacks = np.concatenate([frames[:-2], frames[1:-1], frames[2:]], axis=1)
        actions = rng.uniform(-1, 1, (EPISODE, ACTIONS)).astype(np.float32)
        yield stacks[:-1], actions, rng.random(EPISODE, np.float32), stacks[1:]


def feeds(count, device):
    """For each way, a function that gives the four arrays of a batch on the device."""
    size, names = count * EPISODE, ("obs", "action", "reward", "next_obs")
    ours = fastframes.ReplayBuffer(size)
    boxes = spaces.Box(0, 255, (9, 84, 84), np.uint8), spaces.Box(-1, 1, (ACTIONS,))
    sb3 = SB3Buffer(size, *boxes, device=device)
    storage = torchrl.data.LazyTensorStorage(size)
    rl = torchrl.data.ReplayBuffer(
        storage=storage, batch_size=BATCH, prefetch=2, pin_memory=device.type == "cuda"
    )
    for episode in episodes(count):
        ours.add_batch(*episode, np.arange(EPISODE) == EPISODE - 1, streams=0)
        rl.extend(TensorDict(dict(zip(names, episode, strict=True)), batch_size=[EPISODE]))
        for obs, action, reward, next_obs in zip(*episode, strict=True):
            sb3.add(obs[None], next_obs[None], action[None], reward, np.zeros(1), [{}])

    def parts(batch):
        return [getattr(batch, name) for name in names]

    def from_sb3():
        batch = sb3.sample(BATCH)
        return batch.observations, batch.actions, batch.rewards[:, 0], batch.next_observations

    def from_torchrl():
        batch = rl.sample()
        return [batch[name].to(device, non_blocking=True) for name in names]

    batches = ours.batches(BATCH, device=device, fields=names)
    there = itertools.cycle([parts(ours.sample(BATCH).to_torch(device)) for _ in range(4)])
    return {
        _FLOOR: lambda: next(there),
        "batches(device=...)": lambda: parts(next(batches)),
        "SB3": from_sb3,
        "TorchRL, prefetch=2": from_torchrl,
    }


def learner(device):
    """A function that makes one update: an encoder, two critics and an actor."""

    def head(inputs, outputs):
        layers = nn.Linear(inputs, 1024), nn.ReLU(), nn.Linear(1024, 1024), nn.ReLU()
        return nn.Sequential(*layers, nn.Linear(1024, outputs))

    encoder = nn.Sequential(
        nn.Conv2d(9, 32, 3, 2),
        *(layer for _ in range(3) for layer in (nn.ReLU(), nn.Conv2d(32, 32, 3))),
        *(nn.ReLU(), nn.Flatten(), nn.Linear(32 * 35 * 35, 50), nn.LayerNorm(50), nn.Tanh()),
    )
    actor, critics = head(50, ACTIONS), [head(50 + ACTIONS, 1) for _ in range(2)]
    optimizer = torch.optim.Adam(nn.ModuleList([encoder, actor, *critics]).to(device).parameters())

    def values(state, action):
        return torch.cat([critic(torch.cat([state, action], 1)) for critic in critics], 1)

    def update(obs, action, reward, next_obs):
        state = encoder(obs / 255 - 0.5)
        with torch.no_grad():
            after = encoder(next_obs / 255 - 0.5)
            target = reward + 0.99 * values(after, actor(after).tanh()).amin(1)
        loss = (values(state, action) - target[:, None]).square().mean()
        loss -= values(state.detach(), actor(state.detach()).tanh()).amin(1).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss

    return update


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=torch.device, default="cuda")
    parser.add_argument("--episodes", type=int, default=40, help="of 500 steps; 130 MB each")
    parser.add_argument("--updates", type=int, default=200, help="in each of five rounds")
    options = parser.parse_args()
    device = options.device
    if device.type == "cuda" and not torch.cuda.is_available():
        parser.error(f"PyTorch {torch.__version__} finds no CUDA device")
    update, ways = learner(device), feeds(options.episodes, device)
    times = {name: [] for name in ways}
    for _, (name, feed) in itertools.product(range(ROUNDS), ways.items()):
        update(*feed()).item()  # `item` waits for the device.
        start = perf_counter()
        for _ in range(options.updates):
            loss = update(*feed())
        loss.item()
        times[name].append((perf_counter() - start) / options.updates)
    print(torch.cuda.get_device_name(device) if device.type == "cuda" else device)
    for name, rounds in times.items():
        ratio = median(np.divide(rounds, times[_FLOOR]))
        print(f"{name:24}{median(rounds) * 1e3:9.2f} ms an update{ratio:7.2f}x")


if __name__ == "__main__":
    main()
