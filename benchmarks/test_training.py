"""Steps per second of PPO on Pong, against SB3's PPO with the same network and settings."""

import os
import time
from types import SimpleNamespace

import ale_py
import gymnasium
import numpy as np
import safetensors.torch
import torch
from ale_py.vector_env import AtariVectorEnv
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv, VecFrameStack

from fastframes.harness import Simulation
from fastframes.harness._agent import torch_threads
from fastframes.harness._networks import Scaler, cnn

gymnasium.register_envs(ale_py)

GAME = "ALE/Pong-v5"
CORES = len(os.sched_getaffinity(0))
# Timed after one iteration of warm-up. Ours are ten, so that they include a checkpoint.
OUR_ITERATIONS, SB3_ITERATIONS = 10, 4


class SmallCNN(BaseFeaturesExtractor):
    """Our own layers, channels-last as in the harness."""

    def __init__(self, space):
        body, features = cnn("small-cnn", space.shape)
        super().__init__(space, features)
        self.scaler = Scaler(space, images=True, normalize=True)
        self.body = body.to(memory_format=torch.channels_last)

    def forward(self, obs):
        return self.body(self.scaler(obs))


class NativeVecEnv(VecEnv):
    """The emulator batch that the harness uses, for which SB3 ships no adapter."""

    def __init__(self, options):
        self._ale = AtariVectorEnv(
            "pong",
            options.envs,
            num_threads=CORES,
            img_height=options.frame_size,
            img_width=options.frame_size,
            autoreset_mode="SameStep",
        )
        spaces = self._ale.single_observation_space, self._ale.single_action_space
        super().__init__(options.envs, *spaces)

    def reset(self):
        return self._ale.reset(seed=0)[0]

    def step_async(self, actions):
        self._ale.send(actions)

    def step_wait(self):
        obs, reward, terminated, truncated, _ = self._ale.recv()
        return obs, reward.astype(np.float32), terminated | truncated, [{} for _ in obs]

    def get_attr(self, attr_name, indices=None):
        return [None] * self.num_envs

    def close(self):
        self._ale = None

    set_attr = env_method = env_is_wrapped = None


def sb3_envs(options, vec_env_cls, **vec_env_kwargs):
    envs = make_atari_env(
        GAME,
        options.envs,
        seed=0,
        env_kwargs={"frameskip": 1, "repeat_action_probability": 0},
        wrapper_kwargs={"screen_size": options.frame_size},
        vec_env_cls=vec_env_cls,
        vec_env_kwargs=vec_env_kwargs,
    )
    return VecFrameStack(envs, options.frame_stack)


def sb3_speed(envs, options, parameters):
    batch = options.timesteps_per_actorbatch
    model = PPO(
        "CnnPolicy",
        envs,
        learning_rate=options.learning_rate,
        n_steps=batch // options.envs,
        batch_size=options.optim_batchsize,
        n_epochs=options.optim_epochs,
        gamma=options.gamma,
        gae_lambda=options.gae_lambda,
        clip_range=options.clip_param,
        ent_coef=options.entropy_coef,
        vf_coef=options.value_coef,
        max_grad_norm=options.max_grad_norm,
        policy_kwargs={
            "features_extractor_class": SmallCNN,
            "net_arch": [],
            "normalize_images": False,
            "ortho_init": False,  # It cannot write channels-last weights.
            "optimizer_kwargs": {"eps": 1e-5, "fused": True},
        },
        device="cpu",
    )
    assert sum(parameter.numel() for parameter in model.policy.parameters()) == parameters
    with torch_threads(CORES):
        model.learn(batch)
        start = time.perf_counter()
        model.learn(SB3_ITERATIONS * batch, reset_num_timesteps=False)
        seconds = time.perf_counter() - start
    envs.close()
    return (model.num_timesteps - batch) / seconds


def test_ppo_on_pong(add_row, tmp_path):
    config = {"preset": "fast", "sticky_actions": 0, "threads": CORES, "progress_bar": False}
    simulation = Simulation(GAME, config=config, out=tmp_path, seed=0)
    result = simulation.train({"iterations": 1 + OUR_ITERATIONS})
    first, *_, last = result.history
    ours = (last["steps"] - first["steps"]) / (last["seconds"] - first["seconds"])

    options = SimpleNamespace(**simulation.metadata["options"])
    tensors = safetensors.torch.load_file(result.last_checkpoint / "tensors.safetensors")
    parameters = sum(value.numel() for name, value in tensors.items() if name.endswith("/exp_avg"))
    peers = {
        "SB3, DummyVecEnv": sb3_envs(options, DummyVecEnv),
        "SB3, SubprocVecEnv": sb3_envs(options, SubprocVecEnv, start_method="fork"),
    }
    peers = {name: sb3_speed(envs, options, parameters) for name, envs in peers.items()}
    adapted = sb3_speed(NativeVecEnv(options), options, parameters)
    add_row(
        "PPO on Pong, fast preset",
        "steps/s",
        ours,
        peers,
        ratio=1.5,
        higher_is_better=True,
        notes={"ours": f"{ours / adapted:.2f}x SB3 once that is given ale-py's vector environment"},
        asides={"SB3, adapted to ale-py's vector environment": adapted},
    )
