"""A new algorithm in one file: TD3 (Fujimoto et al., 2018), which learns Pendulum.

    pip install "fastframes[train]"
    python own_algorithm.py

The harness adds checkpoints, logs, evaluation and searches, and the commands take it too:

    fastframes train own_algorithm:TD3 Pendulum-v1 --steps 1e4 --noise 0.2 --out runs/td3
    fastframes eval runs/td3 --agent own_algorithm:TD3
"""

import argparse
import copy

import torch
from torch import nn

from fastframes import ReplayBuffer
from fastframes.harness import Algorithm, Simulation


class Critic(nn.Module):
    """Two estimates of an action's value. The lower one guards against chance overestimates."""

    def __init__(self, encoder, actions):
        super().__init__()
        self.encoder = encoder
        self.heads = nn.ModuleList(
            nn.Sequential(nn.Linear(encoder.features + actions, 128), nn.ReLU(), nn.Linear(128, 1))
            for _ in range(2)
        )

    def forward(self, obs, action):
        inputs = torch.cat([self.encoder(obs), action], 1)
        return torch.cat([head(inputs) for head in self.heads], 1)


class TD3(Algorithm):
    class Options(Algorithm.Options):
        envs: int = 4
        learning_rate: float = 2e-3
        gamma: float = 0.98
        steps_per_iteration: int = 1000
        batch_size: int = 256
        learning_starts: int = 1000
        updates: int = 2  # for each step of all environments
        noise: float = 0.2  # in play, as a share of half the range of actions
        tau: float = 0.02  # how far the targets follow at an update

    def setup(self):
        options, space = self.options, self.action_space
        self.centre = torch.as_tensor((space.high + space.low) / 2, device=self.device)
        self.radius = torch.as_tensor((space.high - space.low) / 2, device=self.device)
        encoder, actions = self.make_encoder(), space.shape[0]
        # Each checkpoint keeps these attributes.
        self.actor = nn.Sequential(encoder, nn.Linear(encoder.features, actions), nn.Tanh())
        self.critic = Critic(self.make_encoder(), actions)
        self.actor.to(self.device)
        self.critic.to(self.device)
        self.targets = [copy.deepcopy(self.actor), copy.deepcopy(self.critic)]
        self.actor_optimizer = torch.optim.Adam(self.actor.parameters(), options.learning_rate)
        self.critic_optimizer = torch.optim.Adam(self.critic.parameters(), options.learning_rate)
        self.replay = ReplayBuffer(100_000, n_step=3, gamma=options.gamma)

    def act(self, obs, explore):
        unit = self.actor(obs)
        if explore and self.steps < self.options.learning_starts:
            unit = torch.rand_like(unit) * 2 - 1
        elif explore:
            unit = (unit + self.options.noise * torch.randn_like(unit)).clamp(-1, 1)
        return self.centre + self.radius * unit

    def learn(self, step):
        step.add_to(self.replay)
        if self.steps < self.options.learning_starts:
            return None
        for _ in range(self.options.updates):
            batch = self.replay.sample(self.options.batch_size).to_torch(self.device)
            critic_loss = self.update_critic(batch)
        return {"critic_loss": critic_loss, "q_mean": self.update_actor(batch)}

    def update_critic(self, batch):
        target_actor, target_critic = self.targets
        action = (batch.action - self.centre) / self.radius
        with torch.no_grad():
            blur = (0.2 * torch.randn_like(action)).clamp(-0.5, 0.5)
            next_action = (target_actor(batch.next_obs) + blur).clamp(-1, 1)
            next_value = target_critic(batch.next_obs, next_action).amin(1)
            target = batch.reward + batch.discount * next_value
        loss = (self.critic(batch.obs, action) - target[:, None]).square().mean()
        self.critic_optimizer.zero_grad()
        loss.backward()
        self.critic_optimizer.step()
        return loss

    def update_actor(self, batch):
        value = self.critic(batch.obs, self.actor(batch.obs))[:, 0].mean()
        self.actor_optimizer.zero_grad()
        (-value).backward(inputs=list(self.actor.parameters()))
        self.actor_optimizer.step()
        with torch.no_grad():
            for target, network in zip(self.targets, (self.actor, self.critic), strict=True):
                for old, new in zip(target.parameters(), network.parameters(), strict=True):
                    old.lerp_(new, self.options.tau)
        return value


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    simulation = Simulation("Pendulum-v1", TD3, seed=arguments.seed)
    simulation.train({"steps": arguments.steps})
    simulation.load_agent(checkpoint="last")
    print(f"Mean return of 20 episodes: {simulation.run(20).return_mean:.0f}")
