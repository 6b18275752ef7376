"""TorchRL's DQN on Pong. Only the storage is ours.

pip install "fastframes[atari,torchrl]"
python torchrl_dqn.py --steps 1000000
"""

import argparse

import ale_py
import gymnasium as gym
import torch
from tensordict.nn import TensorDictSequential
from torch import nn
from torchrl.collectors import Collector
from torchrl.data import TensorDictReplayBuffer
from torchrl.envs import GymWrapper, InitTracker
from torchrl.modules import EGreedyModule, QValueActor
from torchrl.objectives import DQNLoss, HardUpdate

from fastframes.compat.torchrl import Storage

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=1_000_000)
options = parser.parse_args()


class Network(nn.Sequential):
    def forward(self, stacks):
        return super().forward(stacks / 255)


gym.register_envs(ale_py)
screens = gym.wrappers.AtariPreprocessing(gym.make("ALE/Pong-v5", frameskip=1))
env = GymWrapper(gym.wrappers.FrameStackObservation(screens, 4), categorical_action_encoding=True)
(key,) = env.observation_keys
env = env.append_transform(InitTracker())

network = Network(
    *(nn.Conv2d(4, 16, 8, 4), nn.ReLU(), nn.Conv2d(16, 32, 4, 2), nn.ReLU(), nn.Flatten(-3)),
    *(nn.Linear(32 * 9 * 9, 256), nn.ReLU(), nn.Linear(256, 6)),
)
actor = QValueActor(network, in_keys=[key], spec=env.action_spec)
explorer = EGreedyModule(env.action_spec, annealing_num_steps=100_000)
loss = DQNLoss(actor, delay_value=True)
loss.make_value_estimator(gamma=0.99)
copier = HardUpdate(loss, value_network_update_interval=250)
optimizer = torch.optim.Adam(network.parameters(), 1e-4)

storage = Storage(1_000_000)  # was: LazyTensorStorage(1_000_000)
buffer = TensorDictReplayBuffer(storage=storage, batch_size=32)
policy = TensorDictSequential(actor, explorer)
collector = Collector(env, policy, frames_per_batch=32, total_frames=options.steps)
for data in collector:
    buffer.extend(data)
    explorer.step(len(data))
    for _ in range(8):
        optimizer.zero_grad()
        loss(buffer.sample())["loss"].backward()
        optimizer.step()
        copier.step()
collector.shutdown()

plain = len(buffer) * sum(leaf.nbytes for leaf in data[0].values(True, True))
print(f"memory: {storage.nbytes:,} bytes; plain arrays: {plain:,}")
