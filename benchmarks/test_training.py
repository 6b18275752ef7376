"""Steps per second of PPO on Pong, against SB3's PPO with the same network and settings."""

import os
import time
from collections import Counter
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
from fastframes.harness._nn.encoders import cnn
from fastframes.harness._nn.scaling import Scaler
from fastframes.harness._runtime.devices import torch_threads

gymnasium.register_envs(ale_py)

GAME = "ALE/Pong-v5"
CORES = len(os.sched_getaffinity(0))
ITERATIONS = 10  # After one of warm-up. Ten of ours include a checkpoint.
ADAPTED = "SB3, adapted to ale-py's vector environment"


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


def sb3_model(envs, options):
    batch = options.timesteps_per_actorbatch
    return PPO(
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


class Turns:
    """Runs an iteration of each peer after each of ours, so that all meet the same drift."""

    def __init__(self, peers, batch):
        self._peers, self._batch = peers, batch
        self.seconds, self._since = Counter(), None

    def take(self):
        if self._since is not None:
            self.seconds["ours"] += time.perf_counter() - self._since
        for name, model in self._peers.items():
            start = time.perf_counter()
            with torch_threads(CORES):
                model.learn(self._batch, reset_num_timesteps=False)
            if self._since is not None:
                self.seconds[name] += time.perf_counter() - start
        self._since = time.perf_counter()


def test_ppo_on_pong(add_row, tmp_path):
    config = {"preset": "fast", "sticky_actions": 0, "threads": CORES, "progress_bar": False}
    simulation = Simulation(GAME, config=config, out=tmp_path, seed=0)
    options = SimpleNamespace(**simulation.metadata["options"])
    envs = {
        "SB3, SubprocVecEnv": sb3_envs(options, SubprocVecEnv, start_method="fork"),
        "SB3, DummyVecEnv": sb3_envs(options, DummyVecEnv),
        ADAPTED: NativeVecEnv(options),
    }
    models = {name: sb3_model(env, options) for name, env in envs.items()}
    turns = Turns(models, options.timesteps_per_actorbatch)
    result = simulation.train({"iterations": 1 + ITERATIONS}, callbacks=[lambda *_: turns.take()])

    tensors = safetensors.torch.load_file(result.last_checkpoint / "tensors.safetensors")
    parameters = sum(value.numel() for name, value in tensors.items() if name.endswith("/exp_avg"))
    for model in models.values():
        model.env.close()
        assert sum(parameter.numel() for parameter in model.policy.parameters()) == parameters
        assert model.num_timesteps == result.history[-1]["steps"]
    steps = ITERATIONS * options.timesteps_per_actorbatch
    peers = {name: steps / seconds for name, seconds in turns.seconds.items()}
    ours, adapted = peers.pop("ours"), peers.pop(ADAPTED)
    add_row(
        "PPO on Pong, fast preset",
        "steps/s",
        ours,
        peers,
        ratio=1.5,
        higher_is_better=True,
        notes={"ours": f"{ours / adapted:.2f}x SB3 once that is given ale-py's vector environment"},
        asides={ADAPTED: adapted},
    )
