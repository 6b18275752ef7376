"""Any mix of features and calls, against the model.

A twin gets the same calls but for the refused ones, at another thread count, and now and then is
replaced by a saved or pickled copy. It must go on giving the same batches.
"""

import dataclasses
import os
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from fastframes import LazyFrames, PrioritizedReplayBuffer, ReplayBuffer, TransitionWriter
from fastframes._replay.reading.compressed import BatchDecoder
from fastframes._replay.stores.shards import sample_compressed
from tests.frames.helpers import JoinedFrames
from tests.replay.checks import assert_batch, through_file, through_pickle
from tests.replay.model import Model, each, stacked
from tests.replay.sources import EVENTS, LAYOUTS, STYLES, Field, Source
from tests.support import DTYPES, STRIDINGS, noise

one_of = st.sampled_from
STREAMS = [0, 1, 2, 7, 2**63 - 1]
PRIORITIES = [0.0, 0.25, 1.0, 3.0, 40.0]
# Sums of small integer rewards times powers of these are exact, in whatever order.
GAMMAS = one_of([0.5, 0.75, 1.0, 0.0])
N_STEPS = one_of([1, 2, 3, 6])

# Frames of 1 to 19,008 bytes, on both sides of 128.
leaves = st.builds(
    Field,
    layout=one_of([*LAYOUTS, None]),
    k=one_of([4, 2, 3, 1, 5, 8]),
    size=one_of([(12, 16), (6, 40), (9, 15), (1, 1), (2, 3), (8, 16), (1, 127), (12, 33), (0, 3)]),
    dtype=st.just("uint8") | one_of([dtype for dtype in DTYPES if dtype != "longdouble"]),
    style=one_of(STYLES),
)
observations = st.one_of(
    leaves,
    leaves,
    st.fixed_dictionaries({"image": leaves, "state": leaves}),
    st.tuples(leaves, st.fixed_dictionaries({"b": leaves, "a": st.tuples(leaves)})),
)


@dataclasses.dataclass(frozen=True)
class Column:
    shape: tuple[int, ...]
    dtype: str


columns = st.builds(Column, one_of([(), (3,), (2, 2)]), one_of(["int64", "float32", "f8", "bool"]))
actions = columns | st.fixed_dictionaries({"move": columns, "aim": st.tuples(columns, columns)})
extras = st.none() | st.fixed_dictionaries({"value": columns, "hidden": columns})


def as_lazy(array):
    if array.ndim == 0 or not 1 <= len(array) <= 1024:
        return array
    return LazyFrames([array[i, ...] for i in range(len(array))], compress=len(array) % 2 == 0)


def as_joined(array):
    divides = array.ndim and array.shape[-1] % 2 == 0
    return JoinedFrames(np.split(array, 2, -1), compress=True) if divides else array


FORMS = {**STRIDINGS, "lazy": as_lazy, "joined": as_joined}
forms = one_of(sorted(FORMS))
mishap_rates = one_of([0.0, 0.03, 0.4])
holds_steps = precondition(lambda self: self.model.ids)


def hints(fields, kind, rng):
    def guess(right, wrong):
        return each(right if kind == "right" else wrong, fields)

    if kind == "none":
        return {}
    sizes = guess(lambda f: f.k if f.layout else 1, lambda f: int(rng.integers(1, 7)))
    axes = guess(lambda f: f.axis or 0, lambda f: int(rng.integers(-1, len(f.frame_shape) or 1)))
    given = {"stack_size": sizes, "stack_axis": axes}
    return [given, {"stack_size": sizes}, {"stack_axis": axes}][rng.integers(3)]


def scribble(array):
    if isinstance(array, np.ndarray):
        array[...] = 1


class ReplayMachine(RuleBasedStateMachine):
    def __init__(self, codec, prioritized, capacities, counts):
        super().__init__()
        self.codec, self.prioritized = codec, prioritized
        self.capacities, self.counts = capacities, counts
        self.folder = tempfile.TemporaryDirectory()

    def teardown(self):
        self.folder.cleanup()

    @initialize(
        data=st.data(),
        fields=observations,
        action=actions,
        extras=extras,
        reward_shape=one_of([(), (), (2,)]),
        hint=one_of(["none", "right", "wrong"]),
        n_step=N_STEPS,
        gamma=GAMMAS,
        alpha=one_of([0.6, 1.0, 0.0]),
        tight=one_of([False, False, True]),
        seed=st.integers(0, 2**32),
    )
    def create(self, data, fields, action, extras, reward_shape, hint, alpha, tight, **options):
        self.rng = np.random.default_rng(options["seed"])
        self.sources = {stream: Source(fields, self.rng) for stream in STREAMS}
        dense = sum(screen.observe().nbytes for screen in self.sources[0].screens)
        options["max_bytes"] = 12 * dense + 8000 if tight else None
        self.columns = {"action": action, "extras": extras}
        self.reward_shape, self.alpha, self.options = reward_shape, alpha, options
        self.model = Model(data.draw(one_of(self.capacities), label="capacity"))
        options |= {"codec": self.codec, **hints(fields, hint, self.rng)}
        if self.prioritized:
            options["alpha"] = alpha
        cls = PrioritizedReplayBuffer if self.prioritized else ReplayBuffer
        self.buffer = cls(self.model.capacity, threads=1, **options)
        self.twin = cls(self.model.capacity, threads=3, **options)
        self.held = []
        self.writers = [TransitionWriter(codec=codec) for codec in (self.codec, "delta")]
        self.sources |= {(w, s): Source(fields, self.rng) for w in range(2) for s in STREAMS[::2]}
        self.packets = []
        self.add_batches("contiguous", 0.03, "one stream", masked=False)

    # Making input

    def column_values(self):
        values = each(lambda c: noise(self.rng, c.shape, c.dtype), self.columns)
        return values | {"reward": self.rng.integers(-3, 4, self.reward_shape).astype(np.float32)}

    def step(self, stream, mishap_rate):
        mishap = self.rng.random() < mishap_rate
        event = self.rng.choice(list(EVENTS)) if mishap else "nothing"
        return self.sources[stream].step(event) | self.column_values()

    def pick(self, values):
        return values[self.rng.integers(len(values))]

    def some_ids(self, strays=0):
        """Held ids, with repeats, or also up to `strays` away from them."""
        held = self.model.ids
        return self.rng.integers(held.start - strays, held.stop + strays, self.rng.integers(1, 20))

    def both(self, method, *arguments, **keywords):
        call = getattr(self.buffer, method), getattr(self.twin, method)
        return [function(*arguments, **keywords) for function in call]

    def added(self):
        """The model doesn't count bytes, so it takes the buffer's word for what still fits."""
        if self.options["max_bytes"]:
            assert self.buffer.nbytes <= self.options["max_bytes"]
            self.model.oldest = max(self.model.oldest, self.buffer.ids.start)

    # Writing

    @rule(form=forms, mishap_rate=mishap_rates, streams=st.integers(1, len(STREAMS)))
    def add(self, form, mishap_rate, streams):
        for _ in range(self.pick(self.counts)):
            options = {"stream": self.pick(STREAMS[:streams])}
            if self.prioritized and self.rng.random() < 0.3:
                options["priority"] = self.pick(PRIORITIES)
            step = self.step(options["stream"], mishap_rate)
            expected = self.model.add(**step, **options)
            for name in ("obs", "next_obs"):
                step[name] = each(FORMS[self.pick([form, form, "contiguous"])], step[name])
            assert self.both("add", **step, **options) == [expected] * 2
            each(scribble, step)
            self.added()

    @rule(
        form=one_of(sorted(STRIDINGS)),
        mishap_rate=mishap_rates,
        rows=one_of(["a stream each", "one stream", "any streams"]),
        masked=st.booleans(),
    )
    def add_batches(self, form, mishap_rate, rows, masked):
        remaining = self.pick(self.counts)
        while remaining > 0:
            if rows == "a stream each":
                streams, options = [0, 1, 2], {}
            elif rows == "one stream":
                streams, options = [1] * remaining, {"streams": 1}
            else:
                streams = [self.pick(STREAMS) for _ in range(self.rng.integers(1, 9))]
                options = {"streams": np.array(streams)}
            self.add_rows(streams, options, form, mishap_rate, masked)
            remaining -= len(streams)

    def add_rows(self, streams, options, form, mishap_rate, masked):
        count = len(streams)
        mask, priorities = np.ones(count, bool), [None] * count
        if masked:
            mask = options["mask"] = self.rng.random(count) < 0.7
        if self.prioritized and self.rng.random() < 0.3:
            priorities = options["priorities"] = self.rng.choice(PRIORITIES, count)
        steps, expected = [], []
        for stream, kept, priority in zip(streams, mask, priorities, strict=True):
            steps.append(self.step(stream if kept else 7, mishap_rate))
            expected.append(self.model.add(stream, priority, False, **steps[-1]) if kept else -1)
        self.model.evict()
        batch = each(FORMS[form], stacked(steps))
        assert [ids.tolist() for ids in self.both("add_batch", **batch, **options)] == [
            expected
        ] * 2
        each(scribble, batch)
        self.added()

    @rule(mishap_rate=mishap_rates, streams=st.integers(1, 3))
    def ingest(self, mishap_rate, streams):
        remaining = self.pick(self.counts)
        while remaining > 0:
            number = int(self.rng.integers(len(self.writers)))
            # A chunk has to fit under max_bytes.
            count = self.rng.integers(1, 6 if self.options["max_bytes"] else remaining + 1)
            expected = []
            for _ in range(count):
                stream = self.pick(STREAMS[::2][:streams])
                priority = self.pick([None, None, *PRIORITIES])
                step = self.step((number, stream), mishap_rate)
                self.writers[number].add(**step, stream=stream, priority=priority)
                priority = priority if self.prioritized else None
                expected.append(self.model.add((number, stream), priority, False, **step))
            self.model.evict()
            self.packets.append(self.writers[number].flush())
            assert [ids.tolist() for ids in self.both("ingest", self.packets[-1])] == [expected] * 2
            assert [len(ids) for ids in self.both("ingest", self.pick(self.packets))] == [0, 0]
            self.added()
            remaining -= count

    @holds_steps
    @rule(names=st.sets(one_of(["action", "reward", "terminated", "truncated", "extras"])))
    def update(self, names):
        ids, rows = self.some_ids(strays=3), []
        for id in ids:
            flags = dict(zip(("terminated", "truncated"), self.rng.random(2) < 0.3, strict=True))
            rows.append({n: v for n, v in (self.column_values() | flags).items() if n in names})
            self.model.update(id, **rows[-1])
        self.both("update", ids, **stacked(rows))

    @precondition(lambda self: self.prioritized and self.model.ids)
    @rule(everywhere=st.booleans())
    def update_priorities(self, everywhere):
        ids = np.array(self.model.ids) if everywhere else self.some_ids(strays=3)
        priorities = self.rng.choice(PRIORITIES[: self.rng.integers(1, 6)], len(ids))
        self.both("update_priorities", ids, priorities)
        for id, priority in zip(ids, priorities, strict=True):
            self.model.update_priority(id, priority)

    @rule(really=st.integers(0, 3))
    def clear(self, really):
        if really == 3:
            self.both("clear")
            self.model.clear()
            self.packets = []

    @rule(copy=one_of([through_file, through_pickle]), swap=st.booleans())
    def go_on_with_a_copy(self, copy, swap):
        self.twin = copy(self.buffer, Path(self.folder.name) / "buffer")
        if swap:
            self.buffer, self.twin = self.twin, self.buffer

    @rule(fault=one_of(["obs", "next_obs", "action", "reward", "stream", "priority"]))
    def refuse_a_batch_for_its_last_row(self, fault):
        batch = stacked([self.step(7, 0) for _ in range(3)])
        if fault == "stream":
            batch["streams"] = [0, 1, -1]
        elif fault == "priority":
            batch["priorities"] = [99.0, 1.0, np.nan]
        else:
            batch[fault] = each(lambda array: array[:2], batch[fault])
        with pytest.raises((ValueError, TypeError)):
            self.buffer.add_batch(**batch)

    # Reading

    def check(self, batches, expected):
        assert_batch(batches[0], expected)
        assert_batch(batches[1], batches[0])
        self.held = [*self.held[-2:], (batches[0], expected)]

    def check_draw(self, batch, starts, beta, *sequence):
        assert all(self.model.can_start(id, *sequence) for id in starts)
        expected = self.model.weights(starts, self.alpha, beta)
        expected = expected[:, None] * batch.mask if sequence else expected
        np.testing.assert_allclose(batch.weight, expected, rtol=1e-5)

    def nothing_to_draw(self, *sequence):
        return not any(self.model.can_start(id, *sequence) for id in self.model.ids)

    @rule(size=one_of([1, 5, 32]), n_step=st.none() | N_STEPS, beta=one_of([0.4, 0.0, 1.0]))
    def sample(self, size, n_step, beta):
        options = {"n_step": n_step} | ({"beta": beta} if self.prioritized else {})
        if self.nothing_to_draw():
            with pytest.raises(ValueError):
                self.buffer.sample(size, **options)
            return
        out = self.both("sample", size)[0]
        batches = self.buffer.sample(size, out=out, **options), self.twin.sample(size, **options)
        assert batches[0] is out
        self.check_draw(out, out.ids, beta)
        n_step = n_step or self.options["n_step"]
        self.check(batches, self.model.get(out.ids, n_step, self.options["gamma"]))

    @precondition(lambda self: not self.nothing_to_draw())
    @rule(n_step=N_STEPS, gamma=GAMMAS)
    def sample_compressed(self, n_step, gamma):
        batch, masses = BatchDecoder().decode([sample_compressed(self.buffer, 20, n_step, gamma)])
        assert batch.ids.tolist() == self.twin.sample(20).ids.tolist()
        assert_batch(batch, self.model.get(batch.ids, n_step, gamma))
        priorities = np.array([self.model.steps[id].priority for id in batch.ids])
        np.testing.assert_allclose(masses, priorities**self.alpha)

    @holds_steps
    @rule(n_step=N_STEPS, gamma=GAMMAS)
    def get(self, n_step, gamma):
        ids = self.some_ids()
        batches = self.both("get", ids, n_step=n_step, gamma=gamma)
        self.check(batches, self.model.get(ids, n_step, gamma))
        for stray in (self.model.ids.start - 1, self.model.ids.stop):
            with pytest.raises(KeyError):
                self.buffer.get([*ids, stray])

    @rule(
        length=one_of([1, 2, 3, 8, 40]),
        boundary=one_of(["stop", "pad", "cross"]),
        next_obs=st.booleans(),
    )
    def sample_sequences(self, length, boundary, next_obs):
        options = {"boundary": boundary, "next_obs": next_obs}
        if self.nothing_to_draw(length, boundary):
            with pytest.raises(ValueError):
                self.buffer.sample_sequences(4, length, **options)
            return
        unindexed = through_pickle(self.buffer)  # It works out the valid starts from scratch.
        batches = self.both("sample_sequences", 4, length, **options)
        assert_batch(batches[0], unindexed.sample_sequences(4, length, **options))
        starts, gamma = batches[0].ids[:, 0], self.options["gamma"]
        self.check_draw(batches[0], starts, 0.4, length, boundary)
        expected = stacked([self.model.sequence(id, length, boundary, gamma) for id in starts])
        self.check(batches, expected if next_obs else expected | {"next_obs": None})

    @holds_steps
    @rule()
    def episode_ids(self):
        for id in self.some_ids()[:3]:
            assert self.buffer.episode_ids(id).tolist() == self.model.episode_ids(id)

    @invariant()
    def indexes_of_starts_keep_up(self):
        """The same two kinds again and again, with some calls in between going unseen."""
        for length, boundary in [(3, "stop"), (4, "cross")]:
            if self.rng.random() < 0.4:
                self.sample_sequences(length, boundary, next_obs=False)

    @invariant()
    def holds_what_the_model_holds(self):
        ids = self.model.ids
        for buffer in (self.buffer, self.twin):
            assert (buffer.ids, len(buffer)) == (ids, len(ids))
        if ids:
            assert_batch(self.buffer.get(ids, n_step=1, gamma=0.5), self.model.get(ids, 1, 0.5))
        stats = self.buffer.stats()
        assert stats["episodes"] == sum(
            map(self.model.opens_episode, self.model.steps[ids.start :])
        )
        assert stats["nbytes"] == self.buffer.nbytes == sum(stats["bytes"].values())
        for batch, expected in self.held:
            assert_batch(batch, expected)


# capacities, steps added by one rule, and examples. A chunk has 8 to 256 steps.
SCALES = {
    "tiny": ([1, 2, 3, 5, 9], [1, 2, 4, 11], 30),
    "chunks": ([16, 33, 100], [1, 7, 20, 70], 15),
    "long": ([300, 700], [5, 130, 300], 3),
}


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize(
    ("codec", "prioritized"),
    [
        ("delta", True),
        # Priorities decide what is drawn, and never meet the codec.
        *(
            pytest.param(*case, marks=pytest.mark.long)
            for case in [("delta", False), ("lz4", False), ("none", True)]
        ),
    ],
)
def test_the_buffer_behaves_like_the_model(codec, prioritized, scale):
    """`FASTFRAMES_TEST_EFFORT=20` runs twenty times as many examples."""
    capacities, counts, examples = SCALES[scale]
    examples *= int(os.environ.get("FASTFRAMES_TEST_EFFORT", 1)) * (2 if codec == "delta" else 1)

    @seed(f"{codec} {prioritized} {scale}")
    class Machine(ReplayMachine):
        def __init__(self):
            super().__init__(codec, prioritized, capacities, counts)

    run_state_machine_as_test(
        Machine,
        settings=settings(
            max_examples=examples,
            stateful_step_count=20,
            database=None,
            deadline=None,
            suppress_health_check=list(HealthCheck),
        ),
    )
