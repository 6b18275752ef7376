"""Vectors that cannot be followed, or that take or give something in an unusual form."""

import gymnasium
import numpy as np
import pytest
import supersuit
import torch
from gymnasium.vector import SyncVectorEnv, VectorWrapper
from gymnasium.wrappers.vector import NumpyToTorch, TransformObservation, TransformReward

from fastframes import RecordTransitions, ReplayBuffer, VectorFrameStack
from tests.wrappers.envs import assert_same, frame
from tests.wrappers.recorded import assert_recorded
from tests.wrappers.vectors import COUNT, MEMBERS, Game, Native, cartpoles, markov, pool

ZEROS = np.zeros(COUNT, int)
FIRST = {"reset_mask": np.arange(COUNT) == 0}


def record(envs):
    return RecordTransitions(envs, ReplayBuffer(999))


def stored(envs):
    return envs.buffer.get(np.array(envs.buffer.ids))


each_wrapper = pytest.mark.parametrize("wrap", [VectorFrameStack, record])


@each_wrapper
def test_an_asynchronous_pool_is_refused_when_wrapped(wrap):
    with pytest.raises(ValueError, match=r"batch_size=2 and num_envs=4: .*env_id"):
        wrap(pool(batch_size=2))


@each_wrapper
def test_a_pools_first_reset_must_cover_every_environment(wrap):
    with pytest.raises(ValueError, match="never reset"):
        wrap(pool()).reset(np.array([1], np.int32))


@each_wrapper
def test_an_undeclared_same_step_reset_without_final_observations_is_refused(wrap):
    envs = wrap(Native("SameStep", declared=False, final_key=None))
    envs.reset()
    with pytest.warns(UserWarning, match="Native declares no autoreset mode"):
        envs.step(ZEROS)
    with pytest.raises(ValueError, match="cannot take it for a reset"):
        envs.step(ZEROS)


@pytest.mark.filterwarnings("ignore:Native declares no")
def test_a_wrappers_reward_is_no_proof_against_a_next_step_reset():
    inner = Native("NextStep", declared=False)
    envs = record(TransformReward(inner, lambda reward: reward + 1))
    envs.reset()
    for _ in range(9):
        envs.step(ZEROS)
    assert len(envs.buffer) == sum(len(member.log) for member in inner.members)


def test_a_wrapper_may_declare_another_mode():
    class ResetsAtOnce(VectorWrapper):
        def step(self, actions):
            final, reward, terminated, truncated, _ = self.env.step(actions)
            ended = terminated | truncated
            obs = self.env.reset(options={"reset_mask": ended})[0] if ended.any() else final
            return obs, reward, terminated, truncated, {"final_obs": final}

    inner = ResetsAtOnce(SyncVectorEnv(MEMBERS, autoreset_mode="Disabled"))
    inner.metadata = {"autoreset_mode": "SameStep"}
    envs = record(inner)
    envs.reset()
    for _ in range(9):
        envs.step(ZEROS)
    assert_recorded(envs.buffer, inner.unwrapped.get_attr("log"))


def test_an_agent_that_ends_early_is_not_recorded_until_its_game_restarts():
    game = Game([(2,), (5,)])
    envs = record(VectorFrameStack(supersuit.pettingzoo_env_to_vec_env_v1(game), 2))
    envs.reset(0)  # SuperSuit takes its seed by position.
    for _ in range(12):
        envs.step([0, 1])
    assert_recorded(envs.buffer, [member.log for member in game.members.values()], stack=2)


def test_a_stack_of_supersuits_vector_has_gymnasiums_spaces():
    envs = VectorFrameStack(markov(), 2)
    assert envs.observation_space.contains(envs.reset()[0])
    assert envs.single_observation_space.shape == (2, 2, 3)
    assert envs.single_action_space == gymnasium.spaces.Discrete(3)


def test_a_first_reset_may_have_a_mask_that_the_environment_ignores():
    obs, _ = VectorFrameStack(cartpoles(), 2).reset(seed=0, options=dict(FIRST))
    assert_same(obs[:, 0], cartpoles().reset(seed=0)[0])


def test_an_ignored_mask_is_seen_even_if_the_observations_stay_the_same():
    envs = record(TransformObservation(cartpoles(), np.zeros_like))
    for options in (None, dict(FIRST)):
        envs.reset(options=options)
        envs.step(ZEROS)
    assert [len(envs.buffer.episode_ids(i)) for i in envs.buffer.ids] == [1] * 2 * COUNT


@each_wrapper
def test_a_partial_reset_by_other_means_warns(wrap):
    class ByIndex(Native):
        def reset(self, *, options=None):
            return super().reset(options=options and FIRST)

    envs = wrap(ByIndex("NextStep"))
    envs.reset()
    envs.step(ZEROS)
    with pytest.warns(UserWarning, match="left some observations as they were"):
        envs.reset(options={"env_idx": [0]})


@pytest.mark.parametrize("form", [list, tuple, iter, np.array, torch.tensor])
def test_actions_are_recorded_in_any_form_that_the_vector_takes(form):
    envs = record(VectorFrameStack(SyncVectorEnv(MEMBERS)))
    envs.reset(seed=[1, 2, None, 4])
    envs.step(actions=form([2, 0, 1, 2]))
    assert stored(envs).action.tolist() == [2, 0, 1, 2]


def test_continuous_actions_may_be_rows_of_whole_numbers_or_need_gradients():
    inner = gymnasium.make_vec("Pendulum-v1", 2, "sync")
    envs = record(inner)
    envs.reset()
    envs.step(([1], [0]))
    envs.step(np.float32([[0.5], [-0.5]]))
    step = inner.step
    inner.step = lambda actions: step(actions.detach().numpy())
    envs.step(torch.full((2, 1), 0.25, requires_grad=True))
    assert_same(stored(envs).action, np.float32([[1], [0], [0.5], [-0.5], [0.25], [0.25]]))


def test_a_padding_may_be_a_tensor():
    envs = VectorFrameStack(NumpyToTorch(Native("NextStep")), 2, padding=torch.tensor(frame(42)))
    assert_same(envs.reset()[0][0], frame([42, 7]))


def test_columns_of_rewards_and_flags_are_stored_as_scalars():
    class Columns(VectorWrapper):
        def step(self, actions):
            obs, *numbers, info = self.env.step(actions)
            return obs, *(np.float32(each)[:, None] for each in numbers), info

    inner = Native("NextStep")
    envs = record(VectorFrameStack(Columns(inner), 2))
    envs.reset()
    for _ in range(9):
        envs.step(ZEROS)
    assert_recorded(envs.buffer, [member.log for member in inner.members], stack=2)
