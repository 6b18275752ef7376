"""Named settings for each agent. `discrete`, `continuous` and `fast` are the defaults by kind."""

from typing import Any

_PIXELS = {
    "frame_stack": 4,
    "clip_rewards": True,
    "terminal_on_life_loss": True,
    "network": "nature-cnn",
}
_FAST = {**_PIXELS, "frame_size": 42, "network": "small-cnn", "normalize_observations": True}
_PPO1 = {
    "envs": 1,
    "optim_batchsize": 64,
    "schedule": "linear",
    "anneal_clip": True,
    "value_coef": 1.0,
    "max_grad_norm": 0,
}
_A3C_VECTORS = {
    "envs": 8,
    "rollout_steps": 8,
    "learning_rate": 2e-3,
    "schedule": "linear",
    "normalize_observations": True,
    "normalize_rewards": True,
    "normalize_advantages": False,
    "max_grad_norm": 5,
}

PRESETS: dict[str, dict[str, dict[str, Any]]] = {
    "ppo": {
        "discrete": {
            "envs": 16,
            "timesteps_per_actorbatch": 1024,
            "schedule": "linear",
            "normalize_observations": True,
            "normalize_rewards": True,
        },
        "continuous": {
            "envs": 16,
            "timesteps_per_actorbatch": 1024,
            "optim_batchsize": 128,
            "gamma": 0.98,
            "schedule": "linear",
            "normalize_observations": True,
            "normalize_rewards": True,
        },
        "fast": {**_FAST, "envs": 16, "optim_epochs": 3, "entropy_coef": 0.01},
        "ppo1-atari": {
            **_PIXELS,
            **_PPO1,
            "timesteps_per_actorbatch": 256,
            "optim_epochs": 4,
            "entropy_coef": 0.01,
        },
        "ppo1-continuous": {**_PPO1, "learning_rate": 3e-4, "normalize_observations": True},
    },
    "a3c": {
        "discrete": _A3C_VECTORS,
        "continuous": {**_A3C_VECTORS, "gamma": 0.95},
        "fast": {
            **_FAST,
            "envs": 6,
            "rollout_steps": 16,
            "learning_rate": 1.5e-3,
            "gae_lambda": 0.9,
            "entropy_coef": 0.01,
            "value_coef": 0.5,
            "max_grad_norm": 5,
            "steps_per_iteration": 5000,
        },
        "classic": {
            **_PIXELS,
            "envs": 1,
            "learning_rate": 1e-4,
            "gae_lambda": 1.0,
            "entropy_coef": 0.01,
            "normalize_advantages": False,
            "max_grad_norm": 5,
        },
    },
    "dqn": {
        "discrete": {
            "envs": 4,
            "hidden": (128, 128),
            "batch_size": 128,
            "n_step": 5,
            "train_every": 8,
            "target_update_every": 500,
            "huber_delta": 100,  # At 1, rare terminal steps cannot hold back rising values.
            "schedule": "linear",
            "normalize_observations": True,
            "max_grad_norm": 10,
        },
        "fast": {
            **_FAST,
            "learning_rate": 5e-4,
            "learning_starts": 5000,
            "train_every": 8,
            "target_update_every": 2000,
            "epsilon_steps": 30_000,
            "max_grad_norm": 10,
        },
        "nature": {
            **_PIXELS,
            "buffer_size": 1_000_000,
            "batch_size": 32,
            "learning_rate": 1e-4,
            "learning_starts": 50_000,
            "target_update_every": 10_000,
            "epsilon_steps": 1_000_000,
            "max_grad_norm": 10,
            "steps_per_iteration": 10_000,
        },
    },
}
