"""Every wrapper on every library's vector, against the episodes that a bare twin of it plays."""

import contextlib
import copy
import functools

import numpy as np
import pytest
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

from fastframes import FrameStack, RecordTransitions, ReplayBuffer, VectorFrameStack
from fastframes.compat.sb3 import VecFrameStack
from tests.wrappers.envs import assert_same, frame, window
from tests.wrappers.recorded import assert_recorded
from tests.wrappers.vectors import COUNT, MEMBERS, VECTORS

SIZE = 3
MASKS = {0: [0, 1, 0, 0], 6: [1, 0, 1, 0], 9: [0, 1, 1, 0], 10: [1, 0, 0, 0], 17: [0, 0, 0, 1]}
FINAL_KEYS = ("final_obs", "final_observation", "terminal_observation")


def final_of(info, row):
    if isinstance(info, list):
        return next(info[row][key] for key in FINAL_KEYS if key in info[row])
    return next(info[key][row] for key in FINAL_KEYS if key in info)


class Truth:
    """Keeps each environment's episode as a list of frames, and reads everything off those."""

    def __init__(self, vector, envs, stacked):
        self.vector, self.envs, self.stacked = vector, envs, stacked
        self.frames, self.ids = {}, {}  # Of each environment's present episode.
        self.transitions, self.episodes = [], []

    def shown(self, env):
        frames = self.frames[env]
        return np.stack((frames[:1] * SIZE + frames)[-SIZE:]) if self.stacked else frames[-1]

    def rows(self, obs, info):
        obs = np.asarray(obs).copy()
        envs = info["env_id"].tolist() if "env_id" in info else range(COUNT)
        return list(zip(envs, obs, self.vector.is_first(self.envs, obs, info), strict=True))

    def begin(self, env, first):
        self.frames[env], self.ids[env] = [first], []

    def reset(self, **arguments):
        obs, info = self.envs.reset(**arguments)
        rows = self.rows(obs, info)
        for env, shown, is_first in rows:
            if is_first:
                self.begin(env, shown)
        return obs, np.stack([self.shown(env) for env, *_ in rows])

    def step(self, actions, *more):
        obs, *numbers, info = self.envs.step(actions, *more)
        reward, terminated, truncated = map(np.asarray, numbers)
        rows, finals = self.rows(obs, info), {}
        for row, (env, shown, is_first) in enumerate(rows):
            ended = terminated[row] or truncated[row]
            if ended or not is_first:
                before = self.shown(env)
                self.frames[env].append(
                    np.array(final_of(info, row).tolist(), shown.dtype) if is_first else shown
                )
                self.ids[env].append(len(self.transitions))
                self.episodes.append(self.ids[env])
                step = np.asarray(actions)[row], reward[row], terminated[row], truncated[row]
                self.transitions.append((before, self.shown(env), *step))
                if is_first:
                    finals[row] = self.shown(env)
            if is_first:
                self.begin(env, shown)
        return obs, np.stack([self.shown(env) for env, *_ in rows]), numbers, finals


def assert_shown(ours, bare, expected):
    assert type(ours) is type(bare)
    assert_same(ours, expected)


def reset_both(envs, truth, **arguments):
    ours = envs.reset(**copy.deepcopy(arguments))  # Gymnasium removes the mask.
    assert_shown(ours[0], *truth.reset(**arguments))


def step_both(envs, truth, *arguments):
    obs, *our_numbers, info = envs.step(*arguments)
    bare, expected, numbers, finals = truth.step(*arguments)
    assert_shown(obs, bare, expected)
    for ours, theirs in zip(our_numbers, numbers, strict=True):
        assert_shown(ours, theirs, theirs)
    for row, final in finals.items():
        assert_shown(final_of(info, row), bare, final)
    return np.logical_or(*map(np.asarray, numbers[1:]))


def play(vector, envs, truth, ragged):
    """Play with whole and masked resets, and go on in a deep copy. Return the last wrapper."""
    reset_both(envs, truth, **({} if ragged else {"seed": 3}))
    for step in range(24):
        actions = vector.convert((step + np.arange(COUNT)) // 2 % 2)
        ended = step_both(envs, truth, actions)
        mask = np.array(MASKS.get(step, [0] * COUNT), bool) | (ended & (vector.mode == "Disabled"))
        if step == 13:
            reset_both(envs, truth)
        elif mask.any():
            reset_both(envs, truth, options={"reset_mask": vector.convert(mask)})
        if step in (2, 7) and vector.can_copy:
            original, envs = envs, copy.deepcopy(envs)
            original.step(actions)
            original.reset()
        if step in (4, 11, 19) and ragged:  # EnvPool can be asked for any of its environments.
            step_both(envs, truth, actions[:2], np.array([3, 1]))
            reset_both(envs, truth, env_id=np.array([2, 0], np.int32))
    return envs


def cases():
    for name in VECTORS:
        if "ale-" in name:  # Emulators start slowly. test_atari_vector.py has each wrapper alone.
            yield pytest.param(name, "stack-record", marks=pytest.mark.long)
        else:
            yield from ((name, wrappers) for wrappers in ("stack", "record", "stack-record"))


@pytest.mark.parametrize(("name", "wrappers"), list(cases()))
def test_stacks_and_transitions_are_the_true_ones(name, wrappers):
    vector = VECTORS[name]
    with contextlib.ExitStack() as cleanup:
        envs, twin = vector.make(), vector.make()
        for each in (envs, twin):
            if hasattr(each, "procs"):  # SuperSuit's `close` waits for workers that it never ends.
                each.graceful_shutdown_timeout = 0
            cleanup.callback(each.close)
        truth = Truth(vector, twin, "stack" in wrappers)
        if "stack" in wrappers:
            envs = VectorFrameStack(envs, SIZE)
        if "record" in wrappers:
            envs = RecordTransitions(envs, ReplayBuffer(1000))
        envs = play(vector, envs, truth, ragged=name == "envpool")

    assert sum(step[-1] or step[-2] for step in truth.transitions) > COUNT
    if "record" in wrappers:
        buffer = envs.buffer
        batch = buffer.get(np.array(buffer.ids))
        fields = "obs", "next_obs", "action", "reward", "terminated", "truncated"
        for field, column in zip(fields, zip(*truth.transitions, strict=True), strict=True):
            np.testing.assert_array_equal(getattr(batch, field), column, field)
        assert [buffer.episode_ids(i).tolist() for i in buffer.ids] == truth.episodes


def recorded_stack(make):
    return RecordTransitions(FrameStack(make(), SIZE, lazy=False), ReplayBuffer(1000))


@pytest.mark.parametrize("inside", [False, True], ids=["around", "inside"])
@pytest.mark.parametrize(
    "vector",
    [DummyVecEnv, functools.partial(SubprocVecEnv, start_method="fork")],
    ids=["dummy", "subproc"],
)
def test_stable_baselines3s_vectors(vector, inside):
    """They have a stacker of their own to go around them, and take the single wrappers inside."""

    def stack(newest):
        frames = frame(window(newest, SIZE, None if inside else 0))
        return frames if inside else np.concatenate(frames, axis=-1)

    bare = DummyVecEnv(MEMBERS)
    if inside:
        envs = vector([functools.partial(recorded_stack, make) for make in MEMBERS])
    else:
        envs = VecFrameStack(vector(MEMBERS), SIZE)
    with contextlib.closing(envs):
        assert_same(envs.reset(), np.stack([stack(n) for n in bare.reset()[:, 0, 0]]))
        for step in range(20):
            if step == 7 and vector is DummyVecEnv:  # No vector of processes can be copied.
                original, envs = envs, copy.deepcopy(envs)
                original.reset()
            (obs, _, _, infos), true = (each.step(np.arange(COUNT) % 3) for each in (envs, bare))
            assert_same(obs, np.stack([stack(n) for n in true[0][:, 0, 0]]))
            for row in true[2].nonzero()[0]:
                assert_same(final_of(list(infos), row), stack(final_of(true[3], row)[0, 0]))
        if inside:
            for buffer, log in zip(envs.get_attr("buffer"), bare.get_attr("log"), strict=True):
                assert_recorded(buffer, [log], stack=SIZE)
        else:
            with pytest.raises(TypeError, match=r"see fastframes\.compat\.sb3"):
                RecordTransitions(envs, ReplayBuffer(9))
