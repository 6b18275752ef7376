import numpy as np
import pytest

from fastframes import FrameStack, RecordTransitions, ReplayBuffer, TransitionWriter
from tests.wrappers.envs import (
    assert_lockstep,
    assert_same,
    copying,
    counter,
    each_library,
    ended,
    script,
    version,
)
from tests.wrappers.recorded import assert_recorded


@each_library
@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("stack", [None, 3])
def test_two_recorders_fill_one_buffer_with_exactly_what_happened(library, nested, stack):
    buffer = ReplayBuffer(1000)
    inners = [counter(library, nested=nested, start=start) for start in (7, 10007)]
    envs = [RecordTransitions(FrameStack(e, stack) if stack else e, buffer) for e in inners]
    for env in envs:
        env.reset()
    for step in range(30):
        for env in envs:
            if ended(env.step(step % 3)) or step == 11:
                env.reset()
    assert_recorded(buffer, [inner.log for inner in inners], nested, stack)


@each_library
def test_a_writer_takes_the_place_of_a_buffer(library):
    buffer, writer = ReplayBuffer(1000), TransitionWriter()
    inner = counter(library, nested=True)
    env = RecordTransitions(FrameStack(inner, 3), writer)
    env.reset()
    for step in range(30):
        if ended(env.step(step % 3)) or step == 11:
            env.reset()
        if step % 2:
            buffer.ingest(writer.flush())
    assert_recorded(buffer, [inner.log], True, 3)


@each_library
def test_results_pass_through(library):
    env = RecordTransitions(copying(counter(library)), ReplayBuffer(100))
    assert isinstance(env, library.Wrapper)
    assert_lockstep(env, copying(counter(library)))


@each_library
def test_nothing_between_two_episodes_is_stored_under_an_autoreset_wrapper(library):
    inner, buffer = copying(counter(library)), ReplayBuffer(100)

    class HandWritten(library.Wrapper):  # gym 0.23 has none of its own.
        def step(self, action):
            obs, reward, done, info = self.env.step(action)
            if done:
                obs, info = self.env.reset(), {**info, "terminal_observation": obs}
            return obs, reward, done, info

    name = "Autoreset" if version(library) >= (1, 0) else "AutoResetWrapper"
    env = RecordTransitions(getattr(library.wrappers, name, HandWritten)(inner), buffer)
    env.reset()
    for _ in range(30):
        env.step(1)
    assert inner.episode > 3
    assert_recorded(buffer, [inner.log])


@each_library
def test_an_abandoned_episode_is_not_joined_to_one_that_starts_with_the_same_bytes(library):
    buffer = ReplayBuffer(10)
    env = RecordTransitions(script(library, library.spaces.Discrete(9), [1, 2, 2, 3]), buffer)
    for _ in range(2):
        env.reset()
        env.step(0)
    assert buffer.get([0, 1]).next_obs.tolist() == [2, 3]
    assert buffer.episode_ids(0).tolist() == [0]


@each_library
def test_an_action_is_stored_as_it_was_given(library):
    inner, buffer = counter(library), ReplayBuffer(10)
    step = inner.step
    inner.step = lambda action: step(np.clip(action, 0, 1, out=action)[0])
    env = RecordTransitions(inner, buffer)
    env.reset()
    env.step(np.float32([5, -5]))
    assert_same(buffer.get([0]).action, np.float32([[5, -5]]))


@each_library
def test_step_before_reset_is_refused(library):
    buffer = ReplayBuffer(10)
    env = RecordTransitions(counter(library), buffer)
    with pytest.raises(library.error.ResetNeeded, match=r"RecordTransitions\.step"):
        env.step(0)
    assert len(buffer) == 0
    assert env.unwrapped.log == []


@each_library
def test_what_is_no_buffer_is_refused(library):
    with pytest.raises(TypeError, match=r"buffer must be .* not builtins\.set"):
        RecordTransitions(counter(library), set())
