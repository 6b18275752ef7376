import random

import gymnasium
import numpy as np
import pytest
import torch

from fastframes.harness import seed_everything

from .toys import small


def draws(seed):
    envs = [gymnasium.make("Pendulum-v1") for _ in range(2)]
    seed_everything(seed, *envs)
    return [
        random.random(),
        np.random.random(),
        torch.rand(1).item(),
        *(env.reset()[0][0] for env in envs),
        *(env.action_space.sample()[0] for env in envs),
    ]


def test_one_call_seeds_every_generator():
    assert draws(0) == draws(0)
    assert len({*draws(0), *draws(1)}) == 14


@pytest.mark.parametrize("agent", ["ppo", "a3c", "dqn"])
def test_a_seed_fixes_the_trained_weights(agent, tmp_path):
    def weights(name, seed):
        result = small("CartPole-v1", agent, tmp_path / name, seed).train({"steps": 128})
        return (result.last_checkpoint / "tensors.safetensors").read_bytes()

    assert weights("a", 3) == weights("b", 3) != weights("c", 4)


def test_a_drawn_seed_is_recorded(tmp_path):
    first = small("CartPole-v1", out=tmp_path / "a", seed=None)
    second = small("CartPole-v1", out=tmp_path / "b", seed=first.metadata["seed"])
    losses = [run.train({"steps": 64}).history[0]["value_loss"] for run in (first, second)]
    assert losses[0] == losses[1]
