"""ManiSkill's conventions, on a stand-in for version 3.0.1, which needs a GPU to run a batch."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from fastframes import FrameStack, RecordTransitions, ReplayBuffer, VectorFrameStack
from tests.wrappers.envs import assert_same, frame, window
from tests.wrappers.vectors import COUNT, MEMBERS


class BaseEnv(gymnasium.Env):
    """Many environments in the class of one. It overwrites the tensor that it returned."""

    __module__ = "mani_skill.envs"

    def __init__(self, count=COUNT):
        self.members, self.num_envs = [make() for make in MEMBERS[:count]], count
        self.single_action_space = self.members[0].action_space
        self.single_observation_space = gymnasium.spaces.Dict(
            image=self.members[0].observation_space
        )
        self.observation_space = batch_space(self.single_observation_space, count)
        self.image = torch.zeros((count, 2, 3), dtype=torch.int32)

    def reset(self, seed=None, options=None):
        for row in torch.arange(self.num_envs)[(options or {}).get("env_idx", ...)]:
            self.image[row] = torch.tensor(self.members[row].reset()[0])
        return {"image": self.image}, {}

    def step(self, actions):
        results = [env.step(a) for env, a in zip(self.members, actions.ravel(), strict=True)]
        obs, *numbers = (torch.tensor(np.array(x)) for x in list(zip(*results, strict=True))[:4])
        return {"image": self.image.copy_(obs)}, *numbers, {}


class Lookalike(VectorEnv):
    """ManiSkill's way of resetting, in a class that no wrapper knows."""

    def __init__(self, env, auto_reset=True):
        self._env, self.auto_reset, self.num_envs = env, auto_reset, env.num_envs
        self.metadata = env.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}
        for name in ("single_action_space", "single_observation_space", "observation_space"):
            setattr(self, name, getattr(env, name))

    def reset(self, *, seed=None, options=None):
        return self._env.reset(seed, options)

    def step(self, actions):
        obs, reward, terminated, truncated, info = self._env.step(actions)
        ended = terminated | truncated
        if ended.any() and self.auto_reset:
            info = {"final_observation": {"image": obs["image"].clone()}}
            info["_final_observation"] = ended
            obs = self.reset(options={"env_idx": ended.nonzero()[:, 0]})[0]
        return obs, reward, terminated, truncated, info


class ManiSkillVectorEnv(Lookalike):
    __module__ = "mani_skill.vector"

    @property
    def unwrapped(self):
        return self._env


def stacks(numbers):
    return {"image": frame([window(number, 3) for number in numbers])}


def assert_true_transitions(buffer, base):
    steps = zip(*(member.log for member in base.members), strict=True)
    obs, action, _, next_obs, *_ = zip(*(row for rows in steps for row in rows), strict=True)
    batch = buffer.get(buffer.ids)
    assert_same((batch.obs, batch.next_obs), (stacks(obs), stacks(next_obs)))
    assert tuple(batch.action) == action
    episodes = [buffer.episode_ids(i).tolist() for i in buffer.ids]
    assert episodes == [[i for i, n in enumerate(obs) if n // 100 == m // 100] for m in obs]


@pytest.mark.parametrize(
    ("vector", "auto_reset"),
    [(ManiSkillVectorEnv, True), (ManiSkillVectorEnv, False), (Lookalike, True)],
)
@pytest.mark.parametrize("form", [torch.tensor, list])
def test_final_stacks_are_batched_and_env_idx_restarts_only_its_own(vector, auto_reset, form):
    base = BaseEnv()
    envs = RecordTransitions(VectorFrameStack(vector(base, auto_reset), 3), ReplayBuffer(99))
    envs.reset()
    for step in range(12):
        obs, _, terminated, truncated, info = envs.step(torch.arange(COUNT) % 3)
        ended = terminated | truncated
        if auto_reset and ended.any():
            assert type(info["final_observation"]["image"]) is torch.Tensor
            assert_same(info["final_observation"], stacks(m.log[-1][3] for m in base.members))
            assert torch.equal(info["_final_observation"], ended)
        rows = {2} if step == 5 else set()
        if rows := rows if auto_reset else rows.union(ended.nonzero()[:, 0].tolist()):
            obs, _ = envs.reset(options={"env_idx": form(sorted(rows))})
        assert_same(obs, stacks(member.number for member in base.members))
    assert_true_transitions(envs.buffer, base)


def test_a_vector_of_one_takes_an_action_with_no_axis():
    envs = RecordTransitions(ManiSkillVectorEnv(BaseEnv(1)), ReplayBuffer(9))
    envs.reset()
    envs.step(torch.tensor(2))
    assert envs.buffer.get([0]).action.tolist() == [2]


def test_a_simulator_of_one_does_not_take_on_its_vectors_mode():
    base = BaseEnv(1)
    ManiSkillVectorEnv(base)
    env = RecordTransitions(base, ReplayBuffer(9))
    env.reset()
    for _ in range(5):
        env.step(torch.tensor(2))
    assert env.buffer.get(range(5)).terminated.tolist() == [False] * 4 + [True]


@pytest.mark.parametrize(
    "wrap", [FrameStack, VectorFrameStack, lambda env: RecordTransitions(env, ReplayBuffer(9))]
)
def test_a_simulator_of_many_needs_its_vector(wrap):
    with pytest.raises(TypeError, match=r"runs 4 environments.*ManiSkillVectorEnv"):
        wrap(BaseEnv())
