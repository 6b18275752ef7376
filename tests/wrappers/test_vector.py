"""`VectorFrameStack` and `RecordTransitions` under every autoreset mode that a library has."""

import contextlib
import functools

import numpy as np
import pytest

from fastframes import (
    FrameStack,
    RecordTransitions,
    ReplayBuffer,
    TransitionWriter,
    VectorFrameStack,
)
from tests.wrappers.envs import LIBRARIES, assert_same, copying, counter, frame, version, window
from tests.wrappers.recorded import assert_recorded

LENGTHS = [(5, 1, 3), (1, 1, 6), (4,)]
KINDS = {
    "sync": ("SyncVectorEnv", {}),
    "sync-reusing": ("SyncVectorEnv", {"copy": False}),
    "async": ("AsyncVectorEnv", {}),
    "async-reusing": ("AsyncVectorEnv", {"copy": False}),
    "async-piped": ("AsyncVectorEnv", {"shared_memory": False}),
}


def modes_of(library):
    if version(library) >= (1, 1):
        return ["NextStep", "SameStep", "Disabled"]
    return ["NextStep" if version(library) == (1, 0) else "SameStep"]


each_mode = pytest.mark.parametrize(
    ("library", "mode"),
    [
        pytest.param(library, mode, id=f"{library.__name__}-{mode}")
        for library in LIBRARIES
        for mode in modes_of(library)
    ],
)


def member(library, **arguments):
    return copying(counter(library, **arguments))


@pytest.fixture
def make(library, mode):
    with contextlib.ExitStack() as cleanup:

        def make(kind="sync", nested=False, wrap=lambda env: env):
            name, arguments = KINDS[kind]
            if version(library) >= (1, 1):
                arguments = {**arguments, "autoreset_mode": library.vector.AutoresetMode(mode)}
            makers = [
                functools.partial(member, library, lengths=n, start=7 + 10000 * i, nested=nested)
                for i, n in enumerate(LENGTHS)
            ]
            envs = getattr(library.vector, name)(
                [lambda m=m: wrap(m()) for m in makers], **arguments
            )
            cleanup.callback(envs.close)
            return envs

        yield make


def play(envs, library, mode):
    """Yield every result of play with resets, whole and masked, some just after an end."""
    yield envs.reset()
    for step in range(30):
        result = envs.step((step + np.arange(3)) % 3)
        yield result
        mask = result[2] | result[3] if mode == "Disabled" else np.zeros(3, bool)
        if step in (0, 9, 10, 16) and version(library) >= (1, 1):
            mask[step % 2 :: 2] = True
        if step in (12, 20, 21):
            yield envs.reset()
        elif mask.any():
            yield envs.reset(options={"reset_mask": mask})


def final_key(library):
    return "final_obs" if version(library) >= (1, 0) else "final_observation"


@each_mode
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("nested", "size", "padding"), [(False, 3, None), (True, 4, 0)])
def test_stacks_restart_with_their_environment(library, mode, make, kind, nested, size, padding):
    def stacks(obs):
        numbers = (obs["image"] if nested else obs)[..., 0, 0]
        windows = [window(number, size, padding) for number in numbers.ravel().tolist()]
        return frame(np.reshape(windows, (*numbers.shape, size)), nested)

    given = "reset" if padding is None else "zero"
    envs = VectorFrameStack(make(kind, nested), size, padding=given)
    results = list(play(envs, library, mode))
    key, finals = final_key(library), 0
    for ours, plain in zip(results, play(make(kind, nested), library, mode), strict=True):
        info = dict(plain[-1])
        if key in info:
            info[key] = info[key].copy()
            for row in info[f"_{key}"].nonzero()[0]:
                info[key][row] = stacks(info[key][row])
                finals += 1
        assert_same(ours, (stacks(plain[0]), *plain[1:-1], info))
        assert envs.observation_space.contains(ours[0])
    assert (finals > 10) == (mode == "SameStep")


@each_mode
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("nested", "stack"), [(False, None), (True, 3)])
def test_exactly_the_true_transitions_are_recorded(library, mode, make, kind, nested, stack):
    inner, buffer = make(kind, nested), ReplayBuffer(1000)
    envs = RecordTransitions(VectorFrameStack(inner, stack) if stack else inner, buffer)
    list(play(envs, library, mode))
    assert_recorded(buffer, inner.get_attr("log"), nested, stack)


@each_mode
@pytest.mark.parametrize("kind", ["sync", "async"])
def test_a_vector_of_frame_stacks_is_recorded(library, mode, make, kind):
    inner, buffer = make(kind, wrap=lambda env: FrameStack(env, 3)), ReplayBuffer(1000)
    envs = RecordTransitions(inner, buffer)
    list(play(envs, library, mode))
    assert_recorded(buffer, inner.get_attr("log"), stack=3)


def reusing(env):
    env.overwrites = True
    return env


@each_mode
@pytest.mark.parametrize(("nested", "stack"), [(False, None), (True, 3)])
def test_a_sync_vectors_environments_may_reuse_their_arrays(library, mode, make, nested, stack):
    inner, buffer = make("sync-reusing", nested, reusing), ReplayBuffer(1000)
    envs = RecordTransitions(VectorFrameStack(inner, stack) if stack else inner, buffer)
    list(play(envs, library, mode))
    assert_recorded(buffer, inner.get_attr("log"), nested, stack)


@each_mode
@pytest.mark.parametrize(("nested", "stack"), [(False, None), (True, 3)])
def test_a_final_observation_that_a_worker_overwrote_is_refused(library, mode, make, nested, stack):
    inner, buffer = make("async", nested, reusing), ReplayBuffer(1000)
    envs = RecordTransitions(VectorFrameStack(inner, stack) if stack else inner, buffer)
    if mode == "SameStep":
        with pytest.raises(ValueError, match=r"reuses its array.*return copies"):
            list(play(envs, library, mode))
        assert len(buffer) == 0
    else:
        list(play(envs, library, mode))
        assert_recorded(buffer, inner.get_attr("log"), nested, stack)


@each_mode
def test_a_single_environment_does_not_take_on_its_vectors_mode(library, make):
    """Gymnasium 1.1 to 1.3 write that into the metadata of the environment's class."""
    inner = counter(library, lengths=(1,))
    inner.metadata = {}

    def sharing(env):
        env.metadata = inner.metadata
        return env

    make(wrap=sharing)
    env = FrameStack(inner)
    env.reset()
    env.step(0)
    with pytest.raises(ValueError, match="after an episode's end"):
        env.step(0)


@each_mode
def test_a_vector_feeds_a_writer(library, mode, make):
    inner, writer, buffer = make(), TransitionWriter(), ReplayBuffer(1000)
    for _ in play(RecordTransitions(VectorFrameStack(inner, 3), writer), library, mode):
        if len(writer) > 4:
            buffer.ingest(writer.flush())
    buffer.ingest(writer.flush())
    assert_recorded(buffer, inner.get_attr("log"), stack=3)


@each_mode
def test_the_librarys_wrappers_work_on_either_side(library, mode, make):
    modern = version(library) >= (1, 0)
    wrapper = library.vector.VectorWrapper if modern else library.vector.VectorEnvWrapper
    inner, buffer = make(), ReplayBuffer(1000)
    envs = wrapper(RecordTransitions(wrapper(VectorFrameStack(wrapper(inner), 2)), buffer))
    list(play(envs, library, mode))
    assert_recorded(buffer, inner.get_attr("log"), stack=2)


@each_mode
def test_infos_may_come_as_a_list(library, mode, make):
    modern = version(library) >= (1, 0)
    as_list = library.wrappers.vector.DictInfoToList if modern else library.wrappers.VectorListInfo
    inner, buffer = make(), ReplayBuffer(1000)
    envs = RecordTransitions(VectorFrameStack(as_list(inner), 2), buffer)
    list(play(envs, library, mode))
    assert_recorded(buffer, inner.get_attr("log"), stack=2)


@each_mode
def test_spaces_and_a_given_padding(library, make):
    envs = VectorFrameStack(make(), 2, padding=frame(42))
    assert isinstance(envs, library.vector.VectorEnv)
    assert envs.single_observation_space == library.spaces.Box(0, 10**6, (2, 2, 3), np.int32)
    assert envs.observation_space == library.spaces.Box(0, 10**6, (3, 2, 2, 3), np.int32)
    assert (envs.num_envs, envs.framestack) == (3, 2)
    assert_same(envs.reset()[0], frame([[42, 7], [42, 10007], [42, 20007]]))


@each_mode
def test_step_before_reset_is_refused(library, make):
    for envs in (VectorFrameStack(make()), RecordTransitions(make(), ReplayBuffer(9))):
        with pytest.raises(library.error.ResetNeeded, match="step was called before reset"):
            envs.step(np.zeros(3, int))
        envs.reset()
        assert envs.step(np.zeros(3, int))[1].tolist() == [0.5] * 3


@each_mode
def test_single_and_vector_environments_are_not_confused(library, make):
    with pytest.raises(TypeError, match="use VectorFrameStack"):
        FrameStack(make())
    with pytest.raises(TypeError, match="use FrameStack"):
        VectorFrameStack(counter(library))
