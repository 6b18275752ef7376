"""`batches()`: samples without end, epochs and ranks."""

import gc
import os
import pickle
import time

import numpy as np
import psutil
import pytest

from fastframes import PrioritizedReplayBuffer, ReplayBuffer
from tests.replay.checks import assert_batch, repeating
from tests.replay.counting import add_counting, assert_intact, observations
from tests.support import MIB, assert_same, in_subprocess, resident_bytes


def counting(count=120, cls=ReplayBuffer, capacity=1000, **options):
    buffer = cls(capacity, **{"seed": 0} | options)
    add_counting(buffer, 0, count)
    return buffer


def ids_of(batches):
    return [batch.ids.tolist() for batch in batches]


def take(batches, count):
    return [next(batches) for _ in range(count)]


@pytest.mark.parametrize("prefetch", [0, 1, 5])
@pytest.mark.parametrize(
    "options", [{}, {"n_step": 3, "gamma": 0.5}, {"fields": ["obs"], "offsets": {"action": [0, 1]}}]
)
def test_they_are_the_batches_of_sample(either_class, prefetch, options):
    twin = counting(cls=either_class)
    for batch in take(counting(cls=either_class).batches(40, prefetch=prefetch, **options), 8):
        assert_batch(batch, twin.sample(40, **options))


@pytest.mark.parametrize("boundary", ["stop", "pad", "cross"])
def test_length_makes_the_sequences_of_sample_sequences(either_class, boundary):
    twin, options = counting(cls=either_class), {"boundary": boundary, "next_obs": False}
    for batch in take(counting(cls=either_class).batches(3, length=20, **options), 4):
        assert_batch(batch, twin.sample_sequences(3, 20, **options))


def test_timing_and_threads_never_change_them():
    def run(pause, threads):
        buffer, drawn = counting(cls=PrioritizedReplayBuffer, capacity=150, threads=threads), []
        for step, batch in zip(range(15), buffer.batches(64, seed=5), strict=False):
            time.sleep(pause)
            assert_intact(batch)
            buffer.update_priorities(batch.ids, batch.action % 7 + 1)
            add_counting(buffer, 120 + 10 * step, 10)
            drawn.append((batch.ids.tolist(), batch.weight.tolist()))
        return drawn

    hurried = run(0, 4)
    assert hurried == run(0.005, 1)
    assert max(hurried[-1][0]) > 200


def test_a_seed_leaves_the_buffers_own_draws_alone_and_ranks_draw_apart():
    buffer = counting()
    first, again = (ids_of(take(buffer.batches(8, seed=1), 3)) for _ in range(2))
    assert first == again
    assert_batch(buffer.sample(8), counting().sample(8))
    for seed in None, 1:
        ranks = [counting().batches(8, rank=rank, world_size=2, seed=seed) for rank in range(2)]
        assert ids_of(take(ranks[0], 1)) != ids_of(take(ranks[1], 1))


def test_beta_and_gamma_may_change_on_the_way():
    buffer, beta = counting(cls=PrioritizedReplayBuffer), 0.0
    buffer.update_priorities(range(60), 9)
    batches = buffer.batches(50, beta=lambda: beta, prefetch=0)
    assert (next(batches).weight == 1).all()
    beta, buffer.gamma = 1.0, 0.5
    batch = next(batches)
    assert (batch.weight.min(), batch.discount.max()) == (pytest.approx(9**-0.6), 0.5)


def test_batches_drawn_ahead_outlive_eviction_clear_and_the_buffer():
    buffer = counting(capacity=120, max_bytes=MIB)
    batches = buffer.batches(200, prefetch=6)
    next(batches)
    add_counting(buffer, 1000, 500)
    buffer.clear()
    del buffer
    for batch in take(batches, 6):
        assert batch.action.max() < 120
        assert_intact(batch)
    with pytest.raises(ValueError, match="empty"):
        next(batches)


def test_an_error_reaches_the_caller_and_the_iterator_goes_on():
    buffer = ReplayBuffer(100)
    batches = buffer.batches(4, length=5)
    with pytest.raises(ValueError, match="empty"):
        next(batches)
    add_counting(buffer, 0, 4)
    with pytest.raises(ValueError, match="no episode"):
        next(batches)
    add_counting(buffer, 4, 1)
    assert next(batches).ids.tolist() == [[0, 1, 2, 3, 4]] * 4


@pytest.mark.parametrize("codec", ["delta", "none"])
def test_they_stay_exact_while_other_threads_write(codec, tmp_path):
    buffer, counts = counting(capacity=200, codec=codec), [120, 10**6]

    def add(stream):
        add_counting(buffer, counts[stream], 3, stream)
        counts[stream] += 3

    batches = buffer.batches(48, prefetch=3)
    tasks = lambda: add(0), lambda: add(1), lambda: buffer.save(tmp_path / "saved")
    with repeating(*tasks, lambda: assert_intact(next(batches))):
        while counts[0] < 1000:
            assert_intact(next(batches))
            assert_intact(buffer.sample(48))


def drop_iterators():
    buffer, process = counting(), psutil.Process()
    gc.disable()
    threads, before = process.num_threads(), resident_bytes()
    for count in range(1, 6):
        batches = buffer.batches(1024, prefetch=3, epochs=50 if count % 2 else None)
        take(batches, count)
        assert process.num_threads() > threads
        batches.close() if count == 3 else (batches := None)
        deadline = time.monotonic() + 10  # Linux lists a joined thread for a moment longer.
        while process.num_threads() != threads:
            assert time.monotonic() < deadline
    assert resident_bytes() - before < 16 * MIB  # One batch is 32.
    globals()["left_running"] = batches = buffer.batches(1024, prefetch=8)
    next(batches)


def test_a_dropped_iterator_leaves_no_thread_and_no_memory():
    in_subprocess(drop_iterators)


def fork_in_mid_decode():
    buffer, twin = counting(), counting()
    batches = buffer.batches(512, prefetch=4)
    for _ in range(6):
        assert_batch(next(batches), twin.sample(512))
        if (child := os.fork()) == 0:
            for batch in take(batches, 7):
                assert_batch(batch, twin.sample(512))
            del batches
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0


@pytest.mark.long
def test_a_forked_child_goes_on_with_the_same_batches():
    in_subprocess(fork_in_mid_decode)


class TestEpochs:
    def test_each_transition_comes_once_in_a_new_order(self, either_class):
        buffer = counting(cls=either_class, capacity=103)
        batches = list(buffer.batches(25, epochs=3))
        assert [len(batch) for batch in batches] == [25, 25, 25, 25, 3] * 3
        epochs = np.concatenate([batch.ids for batch in batches]).reshape(3, 103)
        assert (np.sort(epochs) == buffer.ids).all()
        assert len({tuple(epoch) for epoch in (*epochs, buffer.ids)}) == 4
        for batch in batches:
            assert_batch(batch, buffer.get(batch.ids))

    @pytest.mark.parametrize(("count", "size", "ranks"), [(120, 8, 3), (33, 8, 4), (7, 9, 7)])
    def test_ranks_get_disjoint_parts_in_as_many_batches(self, count, size, ranks):
        options = {"epochs": 1, "world_size": ranks, "seed": 4}
        parts = [ids_of(counting(count).batches(size, rank=r, **options)) for r in range(ranks)]
        assert len({len(part) for part in parts}) == 1
        assert all(0 < len(ids) <= size for part in parts for ids in part)
        assert sorted(id for part in parts for ids in part for id in ids) == list(range(count))

    @pytest.mark.parametrize("prefetch", [0, 2, 20])
    def test_an_epoch_has_what_was_held_when_its_first_batch_was_asked_for(self, prefetch):
        buffer = counting(60, capacity=60)
        batches = buffer.batches(20, epochs=2, prefetch=prefetch)
        for epoch in range(2):
            held, seen = list(buffer.ids), []
            for step in range(3):
                assert_intact(batch := next(batches))
                seen += batch.ids.tolist()
                add_counting(buffer, 60 + 150 * epoch + 50 * step, 50)
            assert sorted(seen) == held
        assert list(batches) == []

    @pytest.mark.parametrize(
        ("boundary", "starts"),
        [("stop", [*range(21), *range(50, 71)]), ("pad", range(120)), ("cross", range(91))],
    )
    def test_each_start_of_a_sequence_comes_once(self, boundary, starts):
        seen = []
        for batch in counting().batches(16, epochs=1, length=30, boundary=boundary):
            assert_same(batch.obs[batch.mask], observations(batch.ids[batch.mask]))
            seen += batch.ids[:, 0].tolist()
        assert sorted(seen) == list(starts)

    def test_too_few_rows_are_refused(self):
        with pytest.raises(ValueError, match="3 rows cannot give each of 4 ranks"):
            next(counting(3).batches(2, epochs=1, world_size=4, seed=0))
        with pytest.raises(ValueError, match="length is 51, but no episode"):
            next(counting().batches(2, epochs=1, length=51))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rank": 1}, "rank must be at most 0"),
        ({"prefetch": -1}, "prefetch"),
        ({"epochs": -1}, "epochs"),
        ({"boundary": "pad"}, "boundary is for sequences"),
        ({"next_obs": "last"}, "which is for sequences"),
        ({"length": 2, "offsets": {"obs": [0]}}, "offsets is for transitions"),
        ({"epochs": 1, "beta": 1}, "beta is for draws by priority"),
        ({"epochs": 1, "world_size": 2}, "only with one seed"),
        ({"fields": ["next_obs"], "next_obs": False}, "leaves it out"),
        ({"fields": ["nothing"]}, "fields names 'nothing'"),
    ],
)
def test_bad_arguments_are_refused_at_once(options, message):
    with pytest.raises(ValueError, match=message):
        counting(cls=PrioritizedReplayBuffer).batches(4, **options)


def test_an_iterator_says_why_it_cannot_be_pickled():
    with pytest.raises(TypeError, match=r"call batches\(\) where it is needed"):
        pickle.dumps(counting().batches(4))
