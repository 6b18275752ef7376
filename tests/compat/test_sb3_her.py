"""With one seed, hindsight replay trains the weights that SB3's own does."""

import gymnasium
import numpy as np
import pytest
import stable_baselines3
import torch
from gymnasium import spaces
from stable_baselines3.common.env_util import make_vec_env

from fastframes.compat import sb3


class Reach(gymnasium.Env):
    """Move a square onto another. Both goals are images."""

    action_space = spaces.Discrete(4)
    observation_space = spaces.Dict(
        {
            key: spaces.Box(0, 255, (1, 36, 36), np.uint8)
            for key in ("observation", "achieved_goal", "desired_goal")
        }
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        (self._here, self._goal), self._time = self.np_random.integers(3, size=(2, 2)), 0
        return self._observe(), {}

    def step(self, action):
        self._here = np.clip(self._here + [(0, 1), (1, 0), (0, -1), (-1, 0)][action], 0, 2)
        self._time += 1
        obs = self._observe()
        reward = float(self.compute_reward(obs["achieved_goal"], obs["desired_goal"], None))
        return obs, reward, reward == 0, self._time == 6, {}

    def compute_reward(self, achieved, desired, _):
        return (achieved == desired).all((-3, -2, -1)) - 1.0

    def _observe(self):
        here, goal = np.zeros((2, 1, 36, 36), np.uint8)
        for image, (y, x) in (here, 12 * self._here), (goal, 12 * self._goal):
            image[0, y : y + 12, x : x + 12] = 255
        return {"observation": here, "achieved_goal": here.copy(), "desired_goal": goal}


def agent(buffer_class, strategy, **options):
    return stable_baselines3.DQN(
        "MultiInputPolicy",
        make_vec_env(Reach, 2, seed=0),
        **{"buffer_size": 60, "learning_starts": 20, "batch_size": 16, "seed": 0, "device": "cpu"},
        replay_buffer_class=buffer_class,
        replay_buffer_kwargs={"goal_selection_strategy": strategy, **options},
        policy_kwargs={"features_extractor_kwargs": {"cnn_output_dim": 8}},
    )


@pytest.mark.filterwarnings("ignore:The last trajectory")
@pytest.mark.parametrize("strategy", ["future", "final", "episode"])
def test_the_same_weights_across_wrapping_and_saving(strategy, tmp_path):
    weights = []
    for buffer_class in sb3.HerReplayBuffer, stable_baselines3.HerReplayBuffer:
        agent(buffer_class, strategy).learn(100).save_replay_buffer(tmp_path / "buffer")
        second = agent(buffer_class, strategy)
        before = torch.nn.utils.parameters_to_vector(second.q_net.parameters()).detach()
        second.load_replay_buffer(tmp_path / "buffer")
        assert type(second.replay_buffer) is buffer_class
        weights.append(torch.nn.utils.parameters_to_vector(second.learn(80).q_net.parameters()))
        assert not torch.equal(before, weights[-1])
    assert torch.equal(*weights)


def test_threads_reach_the_store():
    buffer = agent(sb3.HerReplayBuffer, "future", threads=3).replay_buffer
    assert buffer._store.core.options.threads == 3
    with pytest.raises(ValueError, match="threads"):
        agent(sb3.HerReplayBuffer, "future", threads=0)


def test_a_refused_add_forgets_no_episode():
    model = agent(sb3.HerReplayBuffer, "future").learn(100)
    buffer, obs = model.replay_buffer, model.env.reset()
    buffer.pos = int(buffer.ep_length[:, 0].argmax())
    lengths = buffer.ep_length.copy()
    with pytest.raises(ValueError, match="reward"):
        buffer.add(obs, obs, np.zeros(2), np.zeros(3), np.zeros(2), [{}, {}])
    assert (buffer.ep_length == lengths).all()
    assert buffer.nbytes < buffer.buffer_size * 2 * 3 * 36 * 36
