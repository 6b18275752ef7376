"""Bytes on the wire, feeding a learner, and remote sampling, on the ten games.

Every process may use every core, and times are wall-clock.
"""

from contextlib import closing
from functools import partial
from itertools import count
from time import sleep

import numpy as np
import pytest
import ray

from fastframes import ReplayBuffer
from fastframes.distributed import ShardedReplayBuffer

from . import transport
from .recordings import STEPS
from .timing import OURS, race
from .transport import FAR, IN_FLIGHT, MESSAGE, NEAR, numbered, packets, pipelined, steady

_ROUNDS = 5
_DENSE = "dense arrays"
_SENDERS = {
    "a multiprocessing queue": transport.QueueSenders,
    "Ray, one node": partial(transport.RaySenders, NEAR),
    "Ray, two nodes": partial(transport.RaySenders, FAR),
}
_SB3_CALLS = (64, 256)  # Rows in a call. The learner cuts or joins them into batches for nothing.


@pytest.fixture(scope="module")
def cluster():
    with transport.two_nodes():
        yield


@pytest.fixture(scope="module")
def senders(cluster):
    made = {name: make() for name, make in _SENDERS.items()}
    yield made
    for each in made.values():
        each.close()


@pytest.fixture(scope="module")
def sb3(cluster):
    """On the learner's node, so its batches never leave shared memory."""
    return transport.actor_on(NEAR, transport.SB3Holder)


@pytest.fixture(scope="module")
def sharded(cluster):
    """A shard on each node."""
    with closing(ShardedReplayBuffer(STEPS, shards=2, seed=0)) as buffer:
        yield buffer


@pytest.fixture(scope="module")
def halves(source):
    """The recording, as the packets of two writers."""
    recording, middle = source.open(), STEPS // 2
    return [list(packets(recording, steps)) for steps in (range(middle), range(middle, STEPS))]


def verify(source, obs, action, numbers, next_obs):
    given = source.open().get(numbers.astype(np.int64).ravel())
    for got, expected in (obs, given.obs), (action, given.action), (next_obs, given.next_obs):
        assert np.array_equal(got.reshape(expected.shape), expected)


def verify_batch(source, batch):
    verify(source, batch.obs, batch.action, batch.reward, batch.next_obs)


def add_rates(add_game, measure, times, **options):
    ours, peers = times
    rates = {name: 1e6 / time for name, time in peers.items()}
    add_game(measure, "transitions/s", 1e6 / ours, rates, higher_is_better=True, **options)


def test_bytes_on_the_wire(source, halves, add_game):
    buffer = ReplayBuffer(STEPS, seed=0)
    sent = [packet for half in halves for packet in half]
    for packet in sent:
        buffer.ingest(packet)
    assert len(buffer) == STEPS
    verify_batch(source, buffer.sample(256))
    dense = {_DENSE: sum(column.nbytes for column in numbered(source.open(), 0)) / MESSAGE}
    held = {"held after ingest": buffer.nbytes / STEPS}
    size = sum(map(len, sent)) / STEPS
    add_game(f"Wire: packets of {MESSAGE}", "B", size, dense, limit=500, asides=held)
    add_game("Wire: sampled rows", "B", len(buffer._sample_compressed(2048)) / 2048, dense)


@pytest.mark.raced
@pytest.mark.parametrize("way", _SENDERS)
def test_feeding_a_learner(benchmark, source, senders, add_game, way):
    senders[way].load(source)
    buffer, ring = ReplayBuffer(STEPS), transport.DenseRing(numbered(source.open(), 0))

    def timer(store, packed: bool, number: int) -> float:
        margin = 2 * IN_FLIGHT
        messages = senders[way].messages(packed, number + 2 * margin)
        return steady(messages, store.ingest, number, margin) / MESSAGE

    timers = {OURS: partial(timer, buffer, True, 100), _DENSE: partial(timer, ring, False, 16)}
    times = race(benchmark, timers, rounds=_ROUNDS)
    verify_batch(source, buffer.sample(256))
    verify(source, *ring.arrays[:4])
    add_rates(add_game, f"Two actors feed a learner: {way}", times, ratio=5)


@pytest.mark.raced
def test_remote_sampling(benchmark, source, halves, sharded, sb3, add_game):
    loaded = sb3.load.remote(source)
    for shard, half in enumerate(halves):
        for packet in half:
            sharded.ingest(packet, shard=shard)
    ray.get(loaded)
    verify_batch(source, sharded.sample(255))
    verify(source, *(ray.get(sb3.sample.remote(255))[field] for field in (0, 1, 4, 2)))

    def ours() -> float:
        time = steady((sharded.sample(256) for _ in count()), id, 96, 16) / 256
        sleep(0.03)  # Its prefetching must not run in the peer's turn.
        return time

    def theirs(rows: int) -> float:
        number = 4096 // rows
        calls = (sb3.sample.remote(rows) for _ in range(number + 2 * IN_FLIGHT))
        return steady(pipelined(calls, IN_FLIGHT), id, number, IN_FLIGHT) / rows

    timers = {f"SB3 in a Ray actor, {rows} a call": partial(theirs, rows) for rows in _SB3_CALLS}
    times = race(benchmark, {OURS: ours, **timers}, rounds=_ROUNDS)
    add_rates(add_game, "Remote sampling: batches of 256", times, ratio=3)
