"""Learn a dm_control task from pixels in the style of DrQ-v2, with batches decoded ahead.

pip install fastframes torch dm_control
MUJOCO_GL=osmesa python drq_from_pixels.py --steps 100000
"""

import argparse
import copy

import torch
from dm_control import suite
from dm_control.suite.wrappers import pixels
from torch import nn

from fastframes import FrameStack, RecordTransitions, ReplayBuffer, Transform

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=100_000)
parser.add_argument("--warm-up", type=int, default=2000)
parser.add_argument("--batch-size", type=int, default=256)
parser.add_argument("--device", default="cpu")
options = parser.parse_args()

buffer = ReplayBuffer(1_000_000, n_step=3, seed=0)
camera = {"height": 84, "width": 84, "camera_id": 0}
env = pixels.Wrapper(suite.load("cartpole", "swingup"), render_kwargs=camera)
env = RecordTransitions(FrameStack(env, 3), buffer)
(action_size,) = env.action_spec().shape


def layers(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, 256), nn.ReLU(), nn.Linear(256, outputs))


encoder = nn.Sequential(
    nn.Flatten(1, 2),  # three frames of three channels
    *(nn.Conv2d(9, 32, 3, 2), nn.ReLU(), nn.Conv2d(32, 32, 3, 2), nn.ReLU(), nn.Flatten()),
    *(nn.Linear(32 * 20 * 20, 50), nn.LayerNorm(50), nn.Tanh()),
).to(options.device)
actor = nn.Sequential(layers(50, action_size), nn.Tanh()).to(options.device)
critics = nn.ModuleList(layers(50 + action_size, 1) for _ in range(2)).to(options.device)
targets = copy.deepcopy(critics)
critic_optimizer = torch.optim.Adam([*encoder.parameters(), *critics.parameters()], 1e-4)
actor_optimizer = torch.optim.Adam(actor.parameters(), 1e-4)


def act(state):
    action = actor(state)
    return (action + 0.2 * torch.randn_like(action)).clamp(-1, 1)


def values(networks, state, action):
    return torch.cat([network(torch.cat([state, action], 1)) for network in networks], 1)


def descend(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def update(batch):
    state = encoder(batch.obs["pixels"])
    with torch.no_grad():
        after = encoder(batch.next_obs["pixels"])
        target = batch.reward + batch.discount * values(targets, after, act(after)).amin(1)
    errors = values(critics, state, batch.action) - target[:, None]
    descend(critic_optimizer, errors.square().mean())
    descend(actor_optimizer, -values(critics, state.detach(), act(state.detach())).amin(1).mean())
    for slow, fast in zip(targets.parameters(), critics.parameters(), strict=True):
        slow.data.lerp_(fast.data, 0.01)


transform = Transform(shift=4, channels_first=True, dtype="float32", mean=0.5)
batches = buffer.batches(options.batch_size, transform=transform, device=options.device)
time_step, score = env.reset(), 0.0
for step in range(options.steps):
    with torch.no_grad():
        stack = torch.as_tensor(transform(time_step.observation["pixels"]), device=options.device)
        action = act(encoder(stack[None]))[0].cpu().numpy()
    time_step = env.step(action)
    score += time_step.reward
    if time_step.last():
        print(f"step {step + 1}: score {score:.0f}")
        time_step, score = env.reset(), 0.0
    if step >= options.warm_up and step % 2 == 0:
        update(next(batches))

env.physics.free()
stats = buffer.stats()
print(f"memory: {stats['nbytes']:,} bytes; plain arrays: {stats['dense_nbytes']:,}")
