"""Bytes on the wire, feeding a learner, and remote sampling, on the ten games.

Every process may use every core, and times are wall-clock.
"""

from functools import partial

import numpy as np
import pytest
import ray

from fastframes import ReplayBuffer
from fastframes._replay.stores.shards import sample_compressed
from fastframes.distributed import ShardedReplayBuffer

from . import transport
from .recordings import STEPS
from .timing import OURS, race
from .transport import FAR, IN_FLIGHT, MESSAGE, NEAR, numbered, packets, pipelined, steady

_ROUNDS = 3
_DENSE = "dense arrays"
_NODES = {"Ray, one node": NEAR, "Ray, two nodes": FAR}
_SENDERS = {
    "a multiprocessing queue": transport.QueueSenders,
    **{where: partial(transport.RaySenders, node) for where, node in _NODES.items()},
}
# Rows in a call, which the learner cuts into batches for nothing, and our batches under way.
_SB3_CALLS, _PREFETCH = (256, 1024), 64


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
def holders(cluster):
    """Our shards and the actor with SB3's buffer, all on the learner's node or all on the other."""
    return {
        where: (
            ShardedReplayBuffer(STEPS, shards=2, prefetch=_PREFETCH, seed=0, resources={node: 1}),
            transport.actor_on(node, transport.SB3Holder),
        )
        for where, node in _NODES.items()
    }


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
    add_game("Wire: sampled rows", "B", len(sample_compressed(buffer, 2048)) / 2048, dense)


@pytest.mark.raced
@pytest.mark.parametrize("way", _SENDERS)
def test_feeding_a_learner(benchmark, source, senders, add_game, way):
    senders[way].load(source)
    buffer, ring = ReplayBuffer(STEPS), transport.DenseRing(numbered(source.open(), 0))

    def timer(send, store, packed: bool, number: int) -> float:
        margin = 2 * IN_FLIGHT
        messages = send(packed, number + 2 * margin)
        return steady(messages, store.ingest, number, margin) / MESSAGE

    timers = {
        OURS: partial(timer, senders[way].messages, buffer, True, 100),
        _DENSE: partial(timer, senders[way].messages, ring, False, 16),
    }
    if way in _NODES:
        timers[f"{_DENSE}, a call each"] = partial(timer, senders[way].by_calls, ring, False, 16)
    times = race(benchmark, timers, rounds=_ROUNDS)
    verify_batch(source, buffer.sample(256))
    verify(source, *ring.arrays[:4])
    add_rates(add_game, f"Two actors feed a learner: {way}", times, ratio=5)


@pytest.mark.raced
@pytest.mark.parametrize("where", _NODES)
def test_remote_sampling(benchmark, source, halves, holders, add_game, where):
    sharded, sb3 = holders[where]
    loaded = sb3.load.remote(source)
    for shard, half in enumerate(halves):
        for packet in half:
            sharded.ingest(packet, shard=shard)
    ray.get(loaded)
    verify_batch(source, sharded.sample(255))
    obs, action, next_obs, _, reward, *_ = ray.get(sb3.sample.remote(255))
    verify(source, obs, action, reward, next_obs)

    def ours() -> float:
        batches = (sharded.sample(256) for _ in range(3 * _PREFETCH))
        time = steady(batches, id, 2 * _PREFETCH, _PREFETCH) / 256
        ray.get([call.ref for asked in sharded._sampler._rounds for call in asked.calls])
        return time  # With its prefetching done, which would run in the peer's turn.

    def theirs(rows: int) -> float:
        number, margin = 6144 // rows, 2
        calls = (sb3.sample.remote(rows) for _ in range(number + 2 * margin))
        return steady(pipelined(calls, IN_FLIGHT), id, number, margin) / rows

    timers = {f"SB3 in a Ray actor, {rows} a call": partial(theirs, rows) for rows in _SB3_CALLS}
    times = race(benchmark, {OURS: ours, **timers}, rounds=_ROUNDS)
    notes = {OURS: f"two shards, prefetch={_PREFETCH}"}
    add_rates(add_game, f"Remote sampling of 256: {where}", times, ratio=3, notes=notes)
