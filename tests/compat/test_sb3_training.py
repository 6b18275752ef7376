"""With one seed, an agent must reach exactly the weights that it reaches on SB3's own classes."""

import copy

import ale_py
import gymnasium
import numpy as np
import pytest
import torch
from stable_baselines3 import A2C, DQN, PPO, SAC, TD3
from stable_baselines3.common import vec_env
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.envs import SimpleMultiObsEnv

from fastframes.compat import sb3
from tests.compat.sb3_data import assert_same_draws

gymnasium.register_envs(ale_py)

SMALL_CNN = {"features_extractor_kwargs": {"features_dim": 16}}
SMALL_MLP = {"net_arch": [32]}
OFF_POLICY = {"buffer_size": 90, "learning_starts": 30, "batch_size": 16}


@pytest.fixture(autouse=True)
def one_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def breakout(library):
    return library.VecFrameStack(make_atari_env("BreakoutNoFrameskip-v4", 3, seed=0), 4)


def pendulum(_):
    return make_vec_env(lambda: gymnasium.make("Pendulum-v1", max_episode_steps=25), 2, seed=0)


def normalised_pendulum(library):
    return vec_env.VecNormalize(library.VecFrameStack(pendulum(library), 2))


def rooms(_):
    np.random.seed(0)  # The rooms' pictures come from it.
    return make_vec_env(lambda: SimpleMultiObsEnv(random_start=False), 2, seed=0)


def trained(algorithm, policy, env, steps, **options):
    agent = algorithm(policy, env, seed=0, device="cpu", **copy.deepcopy(options))
    initial = copy.deepcopy(agent.policy.state_dict())
    agent.learn(steps)
    assert not same_weights(initial, agent.policy.state_dict()), "nothing was learnt"
    return agent


def same_weights(ours, theirs):
    return all(torch.equal(ours[name], theirs[name]) for name in theirs)


@pytest.mark.parametrize(
    ("algorithm", "policy", "make", "steps", "options"),
    [
        (
            DQN,
            "CnnPolicy",
            breakout,
            300,
            {"policy_kwargs": SMALL_CNN, "target_update_interval": 50},
        ),
        (SAC, "MlpPolicy", normalised_pendulum, 200, {"policy_kwargs": SMALL_MLP}),
        (TD3, "MlpPolicy", pendulum, 200, {"policy_kwargs": SMALL_MLP}),
        (DQN, "MultiInputPolicy", rooms, 200, {}),
    ],
    ids=["dqn-atari", "sac-vec-normalize", "td3", "dqn-dict"],
)
@pytest.mark.long
def test_off_policy_weights(algorithm, policy, make, steps, options):
    cls = sb3.DictReplayBuffer if make is rooms else sb3.ReplayBuffer
    options = {**OFF_POLICY, **options}
    ours = trained(algorithm, policy, make(sb3), steps, replay_buffer_class=cls, **options)
    theirs = trained(algorithm, policy, make(vec_env), steps, **options)
    assert type(ours.replay_buffer) is cls
    assert ours.replay_buffer.full
    assert same_weights(ours.policy.state_dict(), theirs.policy.state_dict())


def test_n_step_weights():
    options = {**OFF_POLICY, "policy_kwargs": SMALL_MLP, "gamma": 0.9}
    theirs = trained(SAC, "MlpPolicy", normalised_pendulum(vec_env), 200, n_steps=3, **options)
    options["replay_buffer_class"] = sb3.ReplayBuffer
    options["replay_buffer_kwargs"] = {"n_steps": 3, "gamma": 0.9}
    ours = trained(SAC, "MlpPolicy", normalised_pendulum(sb3), 200, **options)
    assert same_weights(ours.policy.state_dict(), theirs.policy.state_dict())


@pytest.mark.parametrize(
    ("algorithm", "policy", "make", "options"),
    [
        (PPO, "CnnPolicy", breakout, {"batch_size": 48, "n_epochs": 2, "policy_kwargs": SMALL_CNN}),
        (PPO, "MultiInputPolicy", rooms, {"batch_size": 32, "n_epochs": 2}),
        (A2C, "MlpPolicy", normalised_pendulum, {}),
    ],
    ids=["ppo-atari", "ppo-dict", "a2c"],
)
@pytest.mark.long
def test_on_policy_weights(algorithm, policy, make, options):
    cls = sb3.DictRolloutBuffer if make is rooms else sb3.RolloutBuffer
    options = {"n_steps": 32, **options}
    ours = trained(algorithm, policy, make(sb3), 190, rollout_buffer_class=cls, **options)
    theirs = trained(algorithm, policy, make(vec_env), 190, **options)
    assert type(ours.rollout_buffer) is cls
    assert same_weights(ours.policy.state_dict(), theirs.policy.state_dict())


@pytest.mark.parametrize(("policy", "make"), [("MlpPolicy", None), ("MultiInputPolicy", rooms)])
def test_training_resumes_from_a_saved_agent_and_buffer(tmp_path, policy, make):
    make = make or (lambda _: make_vec_env("CartPole-v1", 2, seed=0))
    cls = sb3.DictReplayBuffer if make is rooms else sb3.ReplayBuffer
    resumed = []
    for name, buffer_class in (("ours", cls), ("theirs", None)):
        env = make(None)
        agent = trained(DQN, policy, env, 120, replay_buffer_class=buffer_class, **OFF_POLICY)
        agent.save(tmp_path / f"{name}.zip")
        agent.save_replay_buffer(tmp_path / f"{name}.pkl")
        loaded = DQN.load(tmp_path / f"{name}.zip", make(None), device="cpu")
        assert type(loaded.replay_buffer) is type(agent.replay_buffer)
        loaded.load_replay_buffer(tmp_path / f"{name}.pkl")
        assert_same_draws(*(lambda a=a: a.replay_buffer.sample(50) for a in (loaded, agent)))
        resumed.append(loaded.learn(60, reset_num_timesteps=False))
    assert type(resumed[0].replay_buffer) is cls
    assert same_weights(*(agent.policy.state_dict() for agent in resumed))
