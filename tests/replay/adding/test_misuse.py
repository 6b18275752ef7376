"""Calls that would store or give wrong data are refused, and their innocent neighbours are not."""

import collections
import multiprocessing
import pickle
import struct
import types
import warnings
from functools import partial

import numpy as np
import pytest

from fastframes import Dataset, PrioritizedReplayBuffer, ReplayBuffer, StepBuffer, TransitionWriter
from tests.replay import forging, make_data
from tests.replay.checks import refused, through_file, through_pickle
from tests.replay.counting import add_counting, observations
from tests.support import STRIDINGS, in_subprocess

ADDERS = pytest.mark.parametrize("make", [lambda: ReplayBuffer(1000), TransitionWriter])


@ADDERS
@pytest.mark.parametrize(
    "frames",
    [
        observations(range(21)),
        observations(range(3)),
        STRIDINGS["rotated"](observations(range(5))),
        observations([0] * 100 + [1, 2, 3]),
        np.arange(21),
    ],
    ids=["stacks", "two steps", "strided", "still at first", "ints"],
)
def test_a_trajectory_without_streams(make, frames):
    buffer, steps = make(), len(frames) - 1
    rows = {"x": frames[:-1]}, None, np.zeros(steps), {"x": frames[1:]}, np.arange(steps) == 7
    with pytest.raises(ValueError, match="Pass streams=0"):
        buffer.add_batch(*rows)
    assert len(buffer) == 0
    for streams in 0, range(steps):
        assert len(buffer.add_batch(*rows, streams=streams)) == steps


@pytest.mark.parametrize("ends", [False, True])
def test_a_trajectory_after_many_steps_of_a_vector_of_as_many_rows(ends):
    buffer, frames = ReplayBuffer(1000), observations(range(21))
    for step in range(70):
        at = np.arange(20) * 100 + step
        buffer.add_batch(observations(at), None, 0 * at, observations(at + 1), ends and step == 69)
    with refused(buffer, ValueError, "streams=0"):
        buffer.add_batch(frames[:-1], None, np.zeros(20), frames[1:], False)


def test_environments_that_stand_still_move_alike_or_meet_are_no_trajectory():
    buffer = ReplayBuffer(1000)
    for before, after in [(0, 0)] * 3 + [(0, 1), (1, 2)]:
        obs, next_obs = observations([before] * 8), observations([after] * 8)
        buffer.add_batch(obs, None, np.zeros(8), next_obs, False)
    rng, cells, pair = np.random.default_rng(0), np.eye(3), ReplayBuffer(1000)
    at = np.array([0, 0])
    for step in range(300):
        to = rng.integers(3, size=2) if step else at
        pair.add_batch(cells[at], None, [0, 0], cells[to], ends := step % 5 == 4)
        at = rng.integers(3, size=2) if ends else to
    assert (len(buffer), len(pair)) == (40, 600)


@ADDERS
@pytest.mark.parametrize(
    ("give", "stored"),
    [
        (lambda screen, _: (screen, screen), 1),
        (lambda screen, _: (screen[:], screen[...]), 1),
        (lambda screen, t: ({"image": screen, "time": t}, {"image": screen, "time": t + 1}), 1),
        (lambda screen, _: [screen.copy()] * 2, 2),
        (lambda screen, _: (screen.copy(), screen.copy()), 16),
    ],
    ids=["same", "views", "in a dict", "obs moved on too soon", "copied too late"],
)
def test_one_changing_array(make, give, stored):
    buffer, screen = make(), np.zeros((8, 8), np.uint8)
    with pytest.raises(ValueError, match="copy obs before each step"):
        for time in range(40):
            screen += 1
            obs, next_obs = give(screen, time)
            buffer.add(obs, 0, 0, next_obs, False)
    assert len(buffer) == stored


def test_the_changing_arrays_of_several_environments():
    vector, single, screens = ReplayBuffer(99), ReplayBuffer(99), np.arange(4.0).reshape(4, 1) * 9
    vector.add_batch(screens, None, np.zeros(4), screens, False)
    for stream, screen in enumerate(screens):
        single.add((screen, 0), None, 0, (screen, 1), False, stream=stream)
    screens += 1
    with refused(vector, ValueError, "the same array"):
        vector.add_batch(screens, None, np.zeros(4), screens, False)
    with refused(single, ValueError, "the same array"):
        single.add((screens[0], 1), None, 0, (screens[0], 2), False)


def test_what_is_no_changing_array():
    names = "still", "goals", "relabelled", "bandit", "dummy", "stuck"
    buffers = {name: ReplayBuffer(99) for name in names}
    screen, goal, reused = np.ones(3), np.zeros(3), np.zeros(3)

    def add_with_goal(name, goal):
        buffers[name].add({"at": step, "goal": goal}, 0, 0, {"at": step + 1, "goal": goal}, False)

    for step in range(60):
        buffers["still"].add(screen, 0, 0, screen, False)
        add_with_goal("goals", goal := goal + 1 if step % 3 == 0 else goal)
        add_with_goal("relabelled", np.full(3, step))  # It gets the memory of the one before.
        reused += 1
        buffers["bandit"].add(reused, 0, 0, reused, True)
        is_last = step % 2 == 1
        buffers["dummy"].add(reused, 0, 0, reused if is_last else reused + 1, False, is_last)
        buffers["stuck"].add(step % 2, 0, 0, step % 2, False)  # Two environments, each at a wall.
    assert set(map(len, buffers.values())) == {60}


@ADDERS
@pytest.mark.parametrize("shape", [(1,), (1, 1)])
def test_a_reward_that_would_broadcast(make, shape):
    buffer, rewards = make(), np.ones((2, *shape))
    for add in (
        lambda: buffer.add(1, 0, rewards[0], 2, False),
        lambda: buffer.add_batch([1, 5], [0, 0], rewards, [2, 6], False),
        lambda: buffer.add_episode([1, 2, 3], [0, 0], rewards, False),
    ):
        with pytest.raises(ValueError, match=r"reward has shape \(1,.*one number for each step"):
            add()
    assert buffer.add(1, 0, 1, 2, False) == 0


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("good", [0.0, [0.0, 0.0]], ids=["one", "two"])
def test_a_reward_that_is_not_finite(good, bad):
    buffer, rewards = ReplayBuffer(9), np.array([good, good])
    rewards.flat[-1] = bad
    assert buffer.add_batch([1, 5], None, rewards, [2, 6], False, mask=[1, 0]).tolist() == [0, -1]
    for call in (
        lambda: buffer.add(2, None, rewards[1], 3, False),
        lambda: buffer.add_episode([1, 2, 3], None, rewards, True),
        lambda: buffer.update([0, 0], reward=rewards + 1),
        lambda: TransitionWriter().add(2, None, rewards[1], 3, False),
    ):
        with refused(buffer, ValueError, "reward must be finite"):
            call()


def test_flags_may_have_a_last_axis_of_one():
    buffer = ReplayBuffer(9)
    buffer.add(1, 0, [1, 2], 2, np.array([True]), [False])
    buffer.add_batch([3, 7], [0, 0], np.ones((2, 2)), [4, 8], np.zeros((2, 1)), [[1], [0]])
    buffer.update([1, 2], terminated=[[False], [True]])
    batch = buffer.get([0, 1, 2])
    assert (batch.terminated.tolist(), batch.truncated.tolist()) == ([1, 0, 1], [0, 1, 0])


def with_shared_stream(target):
    for step in range(40):
        at = step % 2 * 1000 + step // 2
        target.add(at, None, 0, at + 1, False)
        target.add(-step - 1, None, 0, -step - 2, False, stream=1)  # This one is as it should be.
    return target


WALKS = [
    lambda source: source.sample(4, n_step=3),
    lambda source: source.get([0], n_step=3),
    lambda source: source.sample(4, offsets={"reward": range(4)}),
    lambda source: source.get([0], n_step=3, fields=[], offsets={"next_obs": [0]}),
    lambda source: source.sample_sequences(4, 3, boundary="pad"),
    lambda source: source.sample_sequences(4, 3, boundary="cross"),
    lambda source: next(source.batches(4, n_step=2)),
    lambda source: next(source.batches(4, epochs=1, length=2)),
    lambda source: source.split(0.5),
]


@pytest.mark.parametrize("read", WALKS)
def test_environments_that_share_a_stream(read, tmp_path):
    buffer, learner = with_shared_stream(ReplayBuffer(80)), ReplayBuffer(80)
    learner.ingest(with_shared_stream(TransitionWriter()).flush())
    buffer.save(tmp_path / "saved")
    for source in buffer, learner, Dataset.open(tmp_path / "saved"), buffer.subset(buffer.ids):
        assert len(source.sample(4)) == 4  # Single steps are right all the same.
        with pytest.raises(ValueError, match="its own stream="):
            read(source)
    buffer.update(buffer.ids[::2], truncated=True)
    assert len(read(buffer))


def test_a_shared_stream_is_forgotten_once_it_has_left():
    buffer = with_shared_stream(ReplayBuffer(80))
    buffer.add_episode(range(81), None, np.ones(80), False)
    assert buffer.get(80, n_step=2, gamma=1).reward == 2


def test_resets_without_flags_gaps_of_a_subset_and_lost_packets_are_no_shared_stream():
    vector, learner, writer = ReplayBuffer(9999), ReplayBuffer(99), TransitionWriter()
    for step in range(80):
        at = np.arange(100) * 1000 + step + step // 4
        vector.add_batch(at, None, np.ones(100), at + 1, False)
        writer.add(step, None, 1, step + 1, False)
        packet = writer.flush()
        learner.ingest(packet if step % 2 else TransitionWriter().flush())
    assert vector.get(0, n_step=9, gamma=1).reward == 4
    for source in learner, through_pickle(vector.subset(vector.ids[::200])):
        assert source.sample(9, n_step=3, gamma=1).reward.tolist() == [1] * 9


@pytest.mark.parametrize("prefetch", [0, 2])
def test_a_second_loop_over_batches_that_are_used_up(prefetch):
    buffer = ReplayBuffer(9)
    add_counting(buffer, 0, 4)
    for first_loop in list, lambda batches: list(zip(range(2), batches, strict=False)):
        batches = buffer.batches(2, epochs=1, prefetch=prefetch)
        assert len(first_loop(batches)) == 2
        with pytest.raises(RuntimeError, match=r"used up.*Call batches\(\) again"):
            list(batches)
    batches = buffer.batches(2, epochs=2, prefetch=prefetch)
    assert len(list(zip(range(2), batches, strict=False))) == len(list(batches)) == 2
    with pytest.raises(AttributeError):
        batches.gamma = 0.5


class TestOptions:
    def test_n_step_and_gamma_take_effect_and_are_saved(self, either_class, tmp_path):
        buffer = either_class(9)
        buffer.add_batch([1, 2], [0, 0], [1, 1], [2, 3], False, streams=0)
        buffer.gamma, buffer.n_step = 0.5, 2
        for each in buffer, through_file(buffer, tmp_path / "saved"):
            assert (each.get(0).reward, each.get(0).discount) == (1.5, 0.25)
            assert "n_step=2, gamma=0.5" in repr(each)
            assert (each.stats()["n_step"], each.stats()["gamma"]) == (2, 0.5)
        with pytest.raises(ValueError, match="gamma must be from 0 to 1"):
            buffer.gamma = 2

    def test_alpha_is_read_only(self):
        buffer = PrioritizedReplayBuffer(9, alpha=0.7)
        with pytest.raises(AttributeError, match="`extend`"):
            buffer.alpha = 0.5
        assert (buffer.alpha, buffer.stats()["alpha"]) == (0.7, 0.7)
        assert "alpha=0.7" in repr(buffer)

    @pytest.mark.parametrize("make", [ReplayBuffer, StepBuffer, lambda _: TransitionWriter()])
    @pytest.mark.parametrize(
        "name", ["capacity", "max_bytes", "threads", "codec", "spill", "beta", "alpha", "seed"]
    )
    def test_the_others_cannot_be_set(self, make, name):
        buffer = make(9)
        with pytest.raises(AttributeError, match=f"{name} cannot be set"):
            setattr(buffer, name, 1)
        assert getattr(buffer, name, None) != 1

    def test_a_subclass_may_keep_its_arguments_as_attributes(self):
        class Mine(PrioritizedReplayBuffer):
            def __init__(self, alpha, gamma):
                super().__init__(9, alpha=alpha)
                self.alpha, self.gamma, self.beta = alpha, gamma, 0.4

        assert "gamma=0.9, alpha=0.5" in repr(Mine(0.5, 0.9))

    def test_capacity_as_people_write_it(self):
        assert ReplayBuffer(1e6, max_bytes=2e9).capacity == 1_000_000
        with pytest.raises(TypeError, match="must be an integer"):
            ReplayBuffer(1.5)
        with pytest.raises(ValueError, match="at most 4,000,000,000"):
            ReplayBuffer(2**40)


def test_ids_that_may_have_been_cut_to_32_bits(tmp_path):
    buffer, path = PrioritizedReplayBuffer(9), tmp_path / "saved"
    buffer.add(0, 0, 0, 1, False)
    buffer.update_priorities(np.int32([0]), 2)
    buffer.save(path)
    payload = bytearray(forging.payload_of(content := path.read_bytes()))
    struct.pack_into("<q", payload, 8 + struct.unpack_from("<Q", payload)[0], 2**31)  # the first id
    path.write_bytes(forging.with_checksums(content, bytes(payload), make_data.VERSION))
    buffer = ReplayBuffer.load(path)
    ids = buffer.sample(1).ids
    assert buffer.priorities(ids).tolist() == [2]
    for use in (
        buffer.get,
        buffer.priorities,
        buffer.update,
        partial(buffer.update_priorities, priorities=3),
    ):
        with pytest.raises(ValueError, match="may have been cut"):
            use(ids.astype(np.int32))


def draw(buffer, results):
    if not len(buffer):
        add_counting(buffer, 0, 100)
    results.put(tuple(buffer.sample(20).ids.tolist()))


def count_distinct_draws():
    warnings.simplefilter("ignore", DeprecationWarning)
    for method in "fork", "spawn":
        context = multiprocessing.get_context(method)
        for seed, steps, distinct in (None, 100, 2), (None, 0, 2), (0, 100, 1):
            buffer, results = ReplayBuffer(100, seed=seed), context.SimpleQueue()
            add_counting(buffer, 0, steps)
            workers = [context.Process(target=draw, args=(buffer, results)) for _ in range(2)]
            for worker in workers:
                worker.start()
            assert len({results.get() for _ in workers}) == distinct


@pytest.mark.long
def test_only_an_unseeded_buffer_draws_afresh_in_each_worker():
    in_subprocess(count_distinct_draws)
    buffer = ReplayBuffer(100)
    add_counting(buffer, 0, 100)
    assert (pickle.loads(pickle.dumps(buffer)).sample(20).ids == buffer.sample(20).ids).all()


def test_paths(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    ReplayBuffer(7).save("~/saved")
    assert ReplayBuffer.load("~/saved").capacity == 7
    with pytest.raises(IsADirectoryError, match="names a folder"):
        ReplayBuffer(7).save(f"{tmp_path}/new/")
    assert [path.name for path in tmp_path.iterdir()] == ["saved"]


@pytest.mark.long
def test_any_mapping_and_named_tuples_come_back_plain():
    import torch
    from tensordict import TensorDict

    Pair = collections.namedtuple("Pair", "left right")
    rows = TensorDict({"image": torch.eye(2), "arm": {"angle": torch.arange(2)}}, batch_size=[2])
    buffer, extras = ReplayBuffer(9), types.MappingProxyType({"value": 1})
    buffer.add(rows[0], Pair(1, 2), 0, rows[1], False, extras=extras)
    buffer.add_batch(rows, Pair([3, 4], [5, 6]), [0, 0], rows, True, extras={"value": [1, 1]})
    batch = buffer.get([0, 2])
    assert (type(batch.obs), type(batch.obs["arm"]), type(batch.action)) == (dict, dict, tuple)
    assert (batch.obs["arm"]["angle"].tolist(), batch.action[1].tolist()) == ([0, 1], [2, 6])


FRAMES = observations(range(6))
TRANSITIONS = [(FRAMES[i], 0, 1.0, FRAMES[i + 1], False) for i in range(5)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((FRAMES, [0] * 5, [0] * 5, FRAMES, False), r"6 rows, but reward has 5.*obs\[:-1\]"),
        ((FRAMES[:5], [0] * 5, [0] * 5, FRAMES, False), r"next_obs has 6 rows"),
        ((FRAMES[:5], [0] * 3, [0] * 5, FRAMES[1:], False), "obs has 5, .*action has 3"),
        (tuple(zip(*TRANSITIONS, strict=True)), r"obs is a tuple of 5.*map\(list, zip"),
        (
            ([{"x": 1}] * 2, [0] * 2, [0] * 2, [{"x": 1}] * 2, False),
            "list of dicts.*Stack each key",
        ),
    ],
)
def test_rows_that_were_put_together_wrongly_get_the_cause_and_the_cure(arguments, message):
    buffer = ReplayBuffer(9)
    with refused(buffer, (ValueError, TypeError), message):
        buffer.add_batch(*arguments, streams=0)
    assert len(buffer.add_batch(*map(list, zip(*TRANSITIONS, strict=True)), streams=0)) == 5
