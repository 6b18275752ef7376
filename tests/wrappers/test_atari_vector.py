"""ale-py's own vector environment. Its built-in stack, which pads with zeros, is the oracle."""

import numpy as np
import pytest
from ale_py.vector_env import AtariVectorEnv
from gymnasium.vector import VectorWrapper

from fastframes import RecordTransitions, ReplayBuffer, VectorFrameStack
from tests.wrappers.envs import assert_same

STEPS = 150
each_mode = pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
each_ending = pytest.mark.parametrize(
    "options",
    [{}, {"episodic_life": True}, {"life_loss_info": True}, {"max_num_frames_per_episode": 150}],
    ids=lambda options: next(iter(options), "game_over"),
)


def breakout(mode, **options):
    return AtariVectorEnv("breakout", 2, num_threads=1, autoreset_mode=mode, **options)


def play(envs):
    """Yield results. The two games serve at different rates, so they end at different steps."""
    yield envs.reset(seed=0)
    for step in range(STEPS):
        yield envs.step(np.array([1, step % 5 == 0]))


def restarted(stacks):
    return ~stacks[:, -2].any(axis=(1, 2))


@each_mode
@each_ending
@pytest.mark.long
def test_our_stacks_and_transitions_are_the_emulators(mode, options):
    buffer = ReplayBuffer(2 * STEPS)
    emulators = list(play(RecordTransitions(breakout(mode, **options), buffer)))
    stacking = VectorFrameStack(breakout(mode, stack_num=1, **options), 4, padding="zero")
    assert_stacked(play(stacking), emulators, mode)
    assert_recorded(buffer, iter(emulators), mode)


def assert_stacked(results, emulators, mode):
    restarts = 0
    for ours, theirs in zip(results, emulators, strict=True):
        assert_same((ours[0][:, :, 0], *ours[1:-1]), theirs[:-1])
        restarts += restarted(theirs[0]).sum()
        if mode == "SameStep" and len(theirs) == 5:
            for row in (theirs[2] | theirs[3]).nonzero()[0]:
                final = theirs[-1]["final_obs"] if restarted(theirs[0])[row] else theirs[0]
                assert_same(ours[-1]["final_obs"][row][:, 0], final[row])
    assert restarts > 2


def assert_recorded(buffer, results, mode):
    obs, _ = next(results)
    expected = []
    for next_obs, reward, terminated, truncated, info in results:
        for row, fresh in enumerate(restarted(next_obs)):
            if mode == "SameStep" or not fresh:
                after = info["final_obs"][row] if fresh else next_obs[row]
                expected.append((obs[row], after, reward[row], terminated[row], truncated[row]))
        obs = next_obs
    batch = buffer.get(np.array(buffer.ids))
    stored = (batch.obs, batch.next_obs, batch.reward, batch.terminated, batch.truncated)
    for actual, column in zip(stored, zip(*expected, strict=True), strict=True):
        np.testing.assert_array_equal(actual, column)
    assert_same(batch.next_obs[:, :-1], batch.obs[:, 1:])
    assert (batch.terminated | batch.truncated).any()


@each_mode
@pytest.mark.long
def test_a_masked_reset_restarts_only_its_stack(mode):
    twins = VectorFrameStack(breakout(mode, stack_num=1), 4, padding="zero"), breakout(mode)
    shown = []
    for envs in twins:
        envs.reset(seed=0)
        shown.append([envs.step(np.array([1, 1]))[0] for _ in range(3)])
        shown[-1].append(envs.reset(options={"reset_mask": np.array([False, True])})[0])
        shown[-1].append(envs.step(np.array([1, 1]))[0])
    assert_same([obs[:, :, 0] for obs in shown[0]], shown[1])


@pytest.mark.parametrize(
    "wrap", [VectorFrameStack, lambda e: RecordTransitions(e, ReplayBuffer(9))]
)
def test_modes_that_cannot_be_followed_are_refused_by_name(wrap):
    with pytest.raises(ValueError, match="AtariVectorEnv with batch_size=1 and num_envs=2"):
        wrap(breakout("NextStep", batch_size=1))

    class WithoutInfo(VectorWrapper):
        def reset(self, **arguments):
            return self.env.reset(**arguments)[0], {}

    with pytest.raises(ValueError, match="life_loss_info"):
        wrap(WithoutInfo(breakout("SameStep"))).reset()
