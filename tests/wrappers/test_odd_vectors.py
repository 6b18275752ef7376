"""Vectors that cannot be followed, or that take or give something in an unusual form."""

import gymnasium
import numpy as np
import pytest
import supersuit
import torch
from gymnasium.vector import SyncVectorEnv, VectorWrapper
from gymnasium.wrappers.vector import NumpyToTorch, TransformObservation

from fastframes import RecordTransitions, ReplayBuffer, VectorFrameStack
from tests.wrappers.envs import assert_same, frame
from tests.wrappers.recorded import assert_recorded
from tests.wrappers.vectors import COUNT, MEMBERS, MODES, Game, Native, cartpoles, markov, pool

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
@pytest.mark.parametrize("mode", MODES)
def test_a_vector_that_does_not_say_how_it_resets_is_refused_at_its_first_end(wrap, mode):
    envs = wrap(Native(mode, declared=False, final_key=None))
    envs.reset()
    with pytest.raises(ValueError, match=r"Native .* not say how it resets.*autoreset_mode"):
        envs.step(ZEROS)
    with pytest.raises(gymnasium.error.ResetNeeded):
        envs.step(ZEROS)
    assert len(getattr(envs, "buffer", ())) == 0


@each_wrapper
def test_a_final_observation_that_is_the_one_shown_does_not_say_how(wrap):
    class Echoes(Native):
        def step(self, actions):
            obs, *numbers, _ = super().step(actions)
            return obs, *numbers, {"final_obs": obs.copy()}

    envs = wrap(Echoes("NextStep", declared=False))
    envs.reset()
    with pytest.raises(ValueError, match="not say how it resets"):
        envs.step(ZEROS)


def test_a_mode_may_be_declared_as_the_refusal_says():
    inner = VectorWrapper(Native("NextStep", declared=False))
    inner.unwrapped.autoreset_mode = "NextStep"
    envs = record(inner)
    envs.reset()
    for _ in range(9):
        envs.step(ZEROS)
    assert_recorded(envs.buffer, [member.log for member in inner.unwrapped.members])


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
def test_a_partial_reset_by_other_means_is_refused(wrap):
    class ByIndex(Native):
        def reset(self, *, options=None):
            return super().reset(options=options and FIRST)

    envs = wrap(ByIndex("NextStep"))
    envs.reset()
    envs.step(ZEROS)
    with pytest.raises(ValueError, match=r"left some observations as they were.*reset_mask"):
        envs.reset(options={"which": [0]})
    with pytest.raises(gymnasium.error.ResetNeeded):
        envs.step(ZEROS)


@each_wrapper
@pytest.mark.parametrize("options", [FIRST, {"env_idx": [0]}])
def test_a_partial_reset_that_changes_the_other_rows_is_refused(wrap, options):
    envs = wrap(Native("NextStep", obeys_mask=False))
    envs.reset()
    with pytest.raises(ValueError, match=f"that {next(iter(options))} left out have changed"):
        envs.reset(options=options)
    with pytest.raises(ValueError, match="reset them all first"):
        envs.reset(options=options)
    envs.reset()
    assert envs.step(ZEROS)[1].tolist() == [0.5] * COUNT


@each_wrapper
@pytest.mark.parametrize("options", [{"reset_mask": [True]}, {"env_idx": [4]}, {"env_idx": [0.5]}])
def test_rows_that_the_vector_lacks_are_refused_before_it_is_reset(wrap, options):
    envs = wrap(Native("NextStep"))
    envs.reset()
    with pytest.raises(ValueError, match="does not fit a vector of 4"):
        envs.reset(options=options)
    assert [member.episode for member in envs.unwrapped.members] == [0] * COUNT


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
