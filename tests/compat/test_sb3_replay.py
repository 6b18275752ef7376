import copy
import pickle
import tracemalloc
from pathlib import Path

import ale_py
import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3.common import buffers, vec_env
from stable_baselines3.common.env_util import make_atari_env

from fastframes.compat.sb3 import DictReplayBuffer, ReplayBuffer, VecFrameStack
from tests.compat.sb3_data import ACTIONS, IMAGE, KEYED, assert_same_draws, rows
from tests.wrappers.envs import assert_same, assert_same_failure, script

gymnasium.register_envs(ale_py)

FIELDS = ("observations", "next_observations", "actions", "rewards", "dones", "timeouts")
FORMAT_1 = Path(__file__).with_name("sb3_replay_buffer_v1.pkl")
LEAN = {"optimize_memory_usage": True, "handle_timeout_termination": False}


def both(space=IMAGE, envs=3, actions=ACTIONS, size=31, **options):
    ours = DictReplayBuffer if isinstance(space, spaces.Dict) else ReplayBuffer
    theirs = getattr(buffers, "NStepReplayBuffer" if "n_steps" in options else ours.__name__)
    return [cls(size, space, actions, "cpu", envs, **options) for cls in (ours, theirs)]


def filled(count, space=IMAGE, envs=3, **options):
    pair = both(space, envs, **options)
    for row in rows(space, envs, count):
        for buffer in pair:
            buffer.add(*copy.deepcopy(row))
    return pair


def assert_alike(ours, theirs, env=None):
    for name in ("buffer_size", "pos", "full", "n_envs", "obs_shape", "action_dim", "device"):
        assert getattr(ours, name) == getattr(theirs, name)
    assert ours.size() == theirs.size()
    for name in FIELDS:
        assert_same(getattr(ours, name), getattr(theirs, name))
    assert_same_draws(lambda: ours.sample(40, env), lambda: theirs.sample(40, env))


@pytest.mark.parametrize("envs", [1, 3])
@pytest.mark.parametrize(
    ("space", "actions", "options"),
    [
        (IMAGE, spaces.Discrete(4), {}),
        (IMAGE, ACTIONS, {"handle_timeout_termination": False}),
        (IMAGE, ACTIONS, {"size": 1}),
        (IMAGE, ACTIONS, {"n_steps": 3, "gamma": 0.9}),
        (IMAGE, ACTIONS, {"n_steps": 12, "gamma": 0.9}),
        (KEYED, ACTIONS, {}),
        (spaces.Discrete(5), spaces.MultiDiscrete([2, 3]), {}),
        (spaces.MultiDiscrete([4, 5]), spaces.MultiBinary(3), {}),
        (spaces.MultiBinary(4), ACTIONS, {}),
    ],
)
def test_lockstep_past_the_wrap(space, actions, options, envs):
    ours, theirs = both(space, envs, actions, **options)
    assert isinstance(ours, buffers.DictReplayBuffer if space is KEYED else buffers.ReplayBuffer)
    for row in rows(space, envs, 2 * ours.buffer_size + 5, actions):
        ours.add(*row)
        theirs.add(*row)
        assert_alike(ours, theirs)


@pytest.mark.parametrize("options", [{}, {"n_steps": 3, "gamma": 0.9}])
def test_vec_normalize_applies_at_sampling(options):
    space = spaces.Box(-1, 1, (3,))
    env = vec_env.VecNormalize(vec_env.DummyVecEnv([lambda: script(gymnasium, space, [])]))
    env.obs_rms.update(np.random.default_rng(0).normal(1, 2, (9, 3)))
    env.ret_rms.var, env.clip_reward = 0.3, 1.5
    assert_alike(*filled(14, space, **options), env)


@pytest.mark.parametrize("options", [{}, {"n_steps": 3, "gamma": 0.99}])
def test_edits_to_the_other_fields_are_sampled(options):
    pair = filled(14, **options)
    for buffer in pair:
        buffer.rewards *= 2
        buffer.actions[2:5] = 0.25
        buffer.dones[buffer.pos - 2] = True
        buffer.timeouts[1] = 1
    assert_alike(*pair)


def test_an_n_step_window_goes_on_where_a_done_was_cleared():
    pair = both(spaces.Discrete(9), 1, n_steps=3, gamma=0.99)
    for buffer in pair:
        for t in range(4):
            buffer.add(np.array([t]), np.array([t + 1]), np.zeros(2), t, t == 1, [{}])
        buffer.dones[1] = 0
    assert_alike(*pair)


def test_extend_and_reset():
    ours, theirs = pair = filled(14)
    for buffer in pair:
        buffer.reset()
    assert_same_failure(lambda: ours.sample(1), lambda: theirs.sample(1))
    for buffer in pair:
        buffer.extend(*zip(*rows(IMAGE, 3, 12), strict=True))
    assert_alike(ours, theirs)


def test_cleanrls_calls():
    space = spaces.Box(-1, 1, (3,), np.float64)
    data = list(rows(space, 1, 30))
    space.dtype = np.float32  # CleanRL does this, and goes on adding float64.
    ours, theirs = both(space, 1, size=20, handle_timeout_termination=False)
    for buffer in (ours, theirs):
        for obs, next_obs, action, reward, done, _ in data:
            buffer.add(obs, next_obs[0], action, float(reward[0]), done, {"lives": [3]})
    assert_alike(ours, theirs)


def test_optimize_memory_usage_draws_alike_but_keeps_the_true_next_observation():
    ours, theirs = filled(14, **LEAN)
    _, dense = filled(14, handle_timeout_termination=False)
    assert_same_draws(
        lambda: ours.sample(99)._replace(next_observations=None),
        lambda: theirs.sample(99)._replace(next_observations=None),
    )
    assert_same_draws(lambda: ours._get_samples([1, 5] * 9), lambda: dense._get_samples([1, 5] * 9))
    assert_same(ours.next_observations, dense.next_observations)


@pytest.mark.parametrize("keyed", [False, True])
def test_an_n_step_window_stops_at_an_unflagged_jump(keyed):
    def shown(number):
        return {"a": np.array([number])} if keyed else np.array([number])

    space = spaces.Dict(a=spaces.Discrete(99)) if keyed else spaces.Discrete(99)
    cls = DictReplayBuffer if keyed else ReplayBuffer
    buffer = cls(9, space, spaces.Discrete(2), "cpu", n_steps=3, gamma=0.5)
    for number, reward in ((1, 1), (2, 1), (9, 100)):
        buffer.add(shown(number), shown(number + 1), np.zeros(1), reward, False, [{}])
    batch = buffer._get_samples(np.array([0]))
    assert (batch.rewards.item(), batch.discounts.item(), batch.dones.item()) == (1.5, 0.25, 0)
    assert (batch.next_observations["a"] if keyed else batch.next_observations).item() == 3


def test_sb3s_own_sampling_code_works_through_the_views():
    ours, theirs = filled(14)
    picks = np.arange(10)
    assert_same_draws(
        lambda: buffers.ReplayBuffer._get_samples(ours, picks), lambda: theirs._get_samples(picks)
    )


def test_the_views_take_any_index():
    ours, theirs = filled(7)
    mask = np.arange(30).reshape(10, 3) % 4 == 0
    s = np.s_
    for index in (
        *(0, -1, s[2:9:3], s[...], s[()], s[[]], s[1, 2], s[:, 1], s[None, 3], mask),
        *(s[[1, 5], [0, 2], :], s[[[1], [2]], [0, 2]], s[:, 0, -1], s[..., 0], s[..., 2, :]),
        *(s[1, 2, 3, 4, 0], s[[1, 2], :, [0, 3]], s[mask, 1:], s[1, :, ::-1, None, [4, 4]]),
    ):
        assert_same(ours.observations[index], theirs.observations[index])
    for index in (10, s[0, 3], s[0, 0, 4], s[:, :, :, :, :, :], 0.5):
        with pytest.raises(IndexError):
            ours.observations[index]
    assert_same(list(ours.next_observations), list(theirs.next_observations))
    assert_same(ours.observations / 255, theirs.observations / 255)


def test_a_write_to_the_observations_is_never_lost_in_silence():
    ours, theirs = filled(7)
    for target in (ours.observations, ours.observations[0], ours.next_observations[0, 1, 2]):
        with pytest.raises(ValueError, match="read-only"):
            target[0] = 0
    ours.observations[[0, 1]][...] = 0  # A copy in NumPy too.
    ours.sample(9).observations.zero_()
    assert_alike(ours, theirs)


@pytest.mark.parametrize("place", range(6))
def test_a_refused_row_changes_nothing(place):
    ours, theirs = filled(14)
    row = list(next(rows(IMAGE, 3, 1)))
    row[place] = row[place][:2]
    assert_same_failure(lambda: ours.add(*row), lambda: copy.deepcopy(theirs).add(*row))
    assert_alike(ours, theirs)


@pytest.mark.parametrize(
    ("name", "space", "options"),
    [
        ("ReplayBuffer", IMAGE, {"optimize_memory_usage": True}),
        ("ReplayBuffer", KEYED, {}),
        ("ReplayBuffer", spaces.Tuple([IMAGE]), {}),
        ("DictReplayBuffer", KEYED, LEAN),
        ("DictReplayBuffer", IMAGE, {}),
    ],
)
def test_bad_arguments_raise_the_originals_types(name, space, options):
    assert_same_failure(
        lambda: globals()[name](9, space, ACTIONS, **options),
        lambda: getattr(buffers, name)(9, space, ACTIONS, **options),
    )


def test_our_own_refusals_name_their_cause():
    for options in ({"n_steps": 0}, {"gamma": 1.5}):
        with pytest.raises(ValueError, match=next(iter(options))):
            ReplayBuffer(9, IMAGE, ACTIONS, **options)


def test_nothing_dense_is_allocated():
    tracemalloc.start()
    buffer = ReplayBuffer(10**6, spaces.Box(0, 255, (4, 84, 84), np.uint8), spaces.Discrete(4))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 30 * 10**6
    assert buffer.observations.shape == (10**6, 1, 4, 84, 84)


def test_strided_atari_frames_are_stored_once():
    inner = make_atari_env("BreakoutNoFrameskip-v4", 2, seed=0)
    envs = vec_env.VecTransposeImage(VecFrameStack(inner, 4))
    buffer = ReplayBuffer(400, envs.observation_space, envs.action_space, n_envs=2)
    obs = envs.reset()
    assert obs.strides == (28224, 1, 336, 4)
    for _ in range(200):
        shown, reward, done, infos = envs.step(np.ones(2, int))
        next_obs = shown.copy("K")
        for row in done.nonzero()[0]:
            next_obs[row] = infos[row]["terminal_observation"]
        buffer.add(obs, next_obs, np.ones(2, int), reward, done, infos)
        obs = shown
    episodes = buffer.dones.sum() + 2
    assert buffer._store.core.stats()["frames"] <= 1.1 * 400 + 4 * episodes
    assert buffer.nbytes < buffer.observations.nbytes / 20


@pytest.mark.parametrize("space", [IMAGE, KEYED])
def test_a_pickled_buffer_goes_on_alike(space):
    ours, theirs = filled(14, space)
    ours = pickle.loads(pickle.dumps(ours))
    for row in rows(space, 3, 4):
        ours.add(*row)
        theirs.add(*row)
    assert_alike(ours, theirs)


def numbered(cls):
    """The buffer in `FORMAT_1`, which owes nothing to a random generator."""
    buffer = cls(8, spaces.Box(0, 255, (2, 3), np.uint8), spaces.Discrete(9), "cpu", n_envs=2)
    frames = np.arange(42, dtype=np.uint8).reshape(2, 7, 3)
    for t in range(5):
        pair = np.array([t, t + 1])
        infos = [{"TimeLimit.truncated": t == 3}, {}]
        buffer.add(frames[:, t : t + 2], frames[:, t + 1 : t + 3], pair, pair / 2, pair == 3, infos)
    return buffer


def test_format_1_still_loads():
    assert_alike(pickle.loads(FORMAT_1.read_bytes()), numbered(buffers.ReplayBuffer))


def test_a_newer_format_is_refused():
    state = {**numbered(ReplayBuffer).__getstate__(), "_version": 2}
    with pytest.raises(ValueError, match=r"format 2.*upgrade"):
        ReplayBuffer.__new__(ReplayBuffer).__setstate__(state)
