"""Faults that users have met in other libraries. A number stands for a frame full of it."""

import gymnasium
import numpy as np
import pytest

from fastframes import PrioritizedReplayBuffer, ReplayBuffer
from tests.replay.checks import assert_batch, everything
from tests.replay.sources import add_episode, stacks_of
from tests.support import assert_same


@pytest.fixture(params=[(1, 1), (16, 16)], ids=["small frames", "large frames"])
def frames(request):
    return lambda *numbers: np.array([np.full(request.param, n, np.uint8) for n in numbers])


def numbers(observations):
    """The frames' numbers, oldest first."""
    return observations[..., 0, 0].tolist()


def test_truncation_keeps_the_final_observation_and_the_discount(either_class, frames):
    buffer = either_class(10, gamma=0.5)
    add_episode(buffer, frames(1, 2), truncated=True)
    add_episode(buffer, frames(9, 10))
    batch = everything(buffer)
    assert (numbers(batch.obs), numbers(batch.next_obs)) == ([1, 9], [2, 10])
    assert batch.discount.tolist() == [0.5, 0.5]


def test_one_environment_s_end_leaves_the_other_alone(frames):
    buffer = ReplayBuffer(10, n_step=2)
    buffer.add_batch(frames(1, 5), [0, 0], [1, 1], frames(2, 6), [True, False])
    buffer.add_batch(frames(9, 6), [0, 0], [1, 1], frames(10, 7), [False, False])
    assert numbers(buffer.get(buffer.ids).next_obs) == [2, 7, 10, 7]


def test_a_masked_autoreset_step_is_never_stored(frames):
    buffer = ReplayBuffer(10)
    ids = buffer.add_batch(
        frames(1, 2, 9), [0] * 3, [0] * 3, frames(2, 9, 10), [1, 0, 0], streams=0, mask=[1, 0, 1]
    )
    assert ids.tolist() == [0, -1, 1]
    assert numbers(everything(buffer).next_obs) == [2, 10]


def test_a_jump_with_no_end_flag_joins_nothing(either_class, frames):
    buffer = either_class(10, n_step=2, gamma=0.5, stack_size=2, stack_axis=0)
    add_episode(buffer, stacks_of(frames(1, 2), k=2))
    add_episode(buffer, stacks_of(frames(9, 10), k=2))
    batch = buffer.get([0, 1])
    assert numbers(batch.obs) == [[1, 1], [9, 9]]
    assert numbers(batch.next_obs) == [[1, 2], [9, 10]]
    assert (batch.reward.tolist(), batch.discount.tolist()) == ([1, 1], [0.5, 0.5])
    assert buffer.episode_ids(0).tolist() == [0]
    with pytest.raises(ValueError):
        buffer.sample_sequences(1, 2)


def test_eight_frames_are_seven_transitions_with_one_terminal(frames):
    buffer, stacks = ReplayBuffer(10), stacks_of(frames(*range(8)))
    add_episode(buffer, stacks, terminated=True)
    assert_batch(
        everything(buffer),
        {"obs": stacks[:-1], "next_obs": stacks[1:], "terminated": np.arange(7) == 6},
    )


def test_n_step_stops_at_a_truncation(either_class, frames):
    buffer = either_class(10, n_step=3, gamma=0.5)
    add_episode(buffer, frames(1, 2, 3), [1, 1], truncated=True)
    add_episode(buffer, frames(9, 10), [100])
    batch = buffer.get([0])
    assert (batch.reward[0], batch.discount[0], numbers(batch.next_obs)) == (1.5, 0.25, [3])


def test_the_only_transition_can_be_sampled(either_class, frames):
    buffer = either_class(10, n_step=3)
    add_episode(buffer, frames(1, 2))
    assert numbers(buffer.sample(3).next_obs) == [2, 2, 2]


def test_sequences_come_only_from_episodes_that_are_long_enough(either_class, frames):
    buffer = either_class(10)
    add_episode(buffer, frames(1, 2, 3), terminated=True)
    add_episode(buffer, frames(5, 6, 7, 8), terminated=True)
    assert numbers(buffer.sample_sequences(50, 3).obs) == [[5, 6, 7]] * 50


def test_both_steps_of_an_episode_are_drawn_half_of_the_time(either_class, frames):
    buffer = either_class(10, seed=0)  # With priorities, theirs are equal.
    add_episode(buffer, frames(1, 2, 3), terminated=True)
    assert np.mean([buffer.sample(1).ids[0] for _ in range(2000)]) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("in_dict", [False, True])
def test_an_environment_that_mutates_its_observation(frames, in_dict):
    buffer, stacks = ReplayBuffer(10), stacks_of(frames(1, 2, 3), k=3)
    obs, next_obs, earlier = stacks[0].copy(), stacks[0].copy(), []
    arguments = [{"image": array} if in_dict else array for array in (obs, next_obs)]
    for step in range(2):
        obs[...], next_obs[...] = stacks[step : step + 2]
        earlier.append(buffer.get([buffer.add(arguments[0], 0, 0, arguments[1], False)]).next_obs)
    obs[...] = next_obs[...] = 0
    for result in (*earlier, everything(buffer).next_obs):
        seen = numbers(result["image"] if in_dict else result)
        assert all(stack in ([1, 1, 2], [1, 2, 3]) for stack in seen)
    assert seen == [[1, 1, 2], [1, 2, 3]]


@pytest.mark.parametrize("side", [1, 16])
def test_channel_last_pixels_keep_their_order(side):
    buffer = ReplayBuffer(10)
    stacks = [np.tile(np.arange(n, n + 6, dtype=np.uint8), (side, side, 1)) for n in (1, 4, 7)]
    add_episode(buffer, stacks)
    assert everything(buffer).obs[:, -1, -1].tolist() == [[1, 2, 3, 4, 5, 6], [4, 5, 6, 7, 8, 9]]


def test_either_padding_comes_back_as_it_was_given(frames):
    buffer = ReplayBuffer(10)
    add_episode(buffer, [frames(7, 7, 7), frames(7, 7, 8)], terminated=True)
    add_episode(buffer, [frames(0, 0, 7), frames(0, 7, 8)], terminated=True)
    assert numbers(everything(buffer).obs) == [[7, 7, 7], [0, 0, 7]]


def test_an_episode_that_ends_at_its_first_step():
    buffer, reset, final = ReplayBuffer(10), [1, 2, 3, 4], [5, 6, 7, 8]
    add_episode(buffer, np.array([[reset, reset], [reset, final]]), terminated=True)
    assert buffer.sample(1).next_obs.tolist() == [[reset, final]]


def test_a_late_priority_never_reaches_the_slot_s_new_owner(frames):
    buffer = PrioritizedReplayBuffer(2, seed=0)
    add_episode(buffer, frames(1, 2))
    evicted = buffer.sample(1).ids
    add_episode(buffer, frames(2, 3, 4))
    buffer.update_priorities(evicted, [1e6])
    add_episode(buffer, frames(4, 5))
    batch = buffer.sample(100)
    assert (set(batch.ids), set(batch.weight)) == ({2, 3}, {1})


def stacked_pong():
    env = gymnasium.make("ale_py:ALE/Pong-v5", obs_type="grayscale")
    return gymnasium.wrappers.FrameStackObservation(env, 4)


def test_dense_stacks_from_two_subprocesses_are_stored_as_frames():
    envs, buffer, played = (
        gymnasium.vector.AsyncVectorEnv([stacked_pong] * 2),
        ReplayBuffer(10_000),
        [],
    )
    try:
        obs, _ = envs.reset(seed=0)
        for actions in np.random.default_rng(0).integers(6, size=(100, 2)):
            next_obs, *outcome, _ = envs.step(actions)
            buffer.add_batch(obs, actions, outcome[0], next_obs, *outcome[1:])
            played.append(obs := next_obs)
    finally:
        envs.close()
    assert_same(everything(buffer).next_obs, np.concatenate(played))
    assert 200 <= buffer.stats()["frames"] <= 210
