"""Actors and learners that move a recording's transitions, as packets or as dense arrays."""

import multiprocessing
import os
import secrets
import tempfile
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path
from time import perf_counter

import numpy as np
import ray
from ray.cluster_utils import Cluster

from fastframes import TransitionWriter, distributed
from fastframes.distributed._cluster import confined, environment

from .feed import Feed, Source
from .machine import keep_freed_memory
from .recordings import STEPS, Recording, Transition

MESSAGE = 100  # transitions
IN_FLIGHT = 4  # messages of each actor
NEAR, FAR = "near", "far"  # the learner's node, and the other
_BLOCKS = 20


def numbered(recording: Recording, start: int) -> Transition:
    """One message's transitions, with each step's number in place of its reward."""
    steps = np.arange(start, start + MESSAGE)
    return recording.get(steps)._replace(reward=steps.astype(np.float32))


def packets(recording: Recording, steps: range) -> Iterator[bytes]:
    writer = TransitionWriter()
    for start in steps[::MESSAGE]:
        writer.add_batch(*numbered(recording, start), streams=0)
        yield writer.flush()


class Sender:
    """An actor whose environment takes no time: its steps are views of the recording.

    It gathers them into a message: with a writer, or in one of `spare` sets of warm arrays.
    """

    def __init__(self, spare: int = 1):
        keep_freed_memory()
        self._spare = spare

    def load(self, source: Source, first: int) -> None:
        feed = Feed(source)
        feed.position = first

        def lasting(steps: Transition) -> Transition:
            is_view = np.may_share_memory(steps.obs, feed.recording.frames)
            return steps if is_view else Transition(*map(np.copy, steps))

        self._played = cycle([list(map(lasting, feed.batches(MESSAGE))) for _ in range(_BLOCKS)])
        self._arrays = cycle([numbered(feed.recording, 0) for _ in range(self._spare)])
        self._writer = TransitionWriter()

    def message(self, packed: bool):
        if packed:
            for steps in next(self._played):
                self._writer.add_batch(*steps, streams=0)
            return self._writer.flush()
        columns = zip(next(self._arrays), zip(*next(self._played), strict=True), strict=True)
        return tuple(np.concatenate(parts, out=array) for array, parts in columns)

    def stream(self, packed: bool, count: int) -> Iterator:
        for _ in range(count):
            yield self.message(packed)


class DenseRing:
    """The least that a learner can do to keep dense messages: one copy into warm arrays."""

    def __init__(self, like: Transition):
        self.arrays = Transition(*(np.ones((_BLOCKS, *a.shape), a.dtype) for a in like))
        self._places = cycle(range(_BLOCKS))

    def ingest(self, message) -> None:
        place = next(self._places)
        for array, column in zip(self.arrays, message, strict=True):
            array[place] = column


def pipelined(calls: Iterator, depth: int) -> Iterator:
    """The results of Ray calls, of which `depth` are under way at a time."""
    waiting = deque(islice(calls, depth))
    while waiting:
        result = ray.get(waiting.popleft())
        waiting.extend(islice(calls, 1))
        yield result


def steady(items: Iterator, use: Callable, count: int, margin: int) -> float:
    """Seconds for each of `count` items, between margins in which a pipeline fills and drains."""

    def take(number: int) -> float:
        for item in islice(items, number):
            use(item)
        return perf_counter()

    start, end = take(margin), take(count)
    take(margin)
    return (end - start) / count


class QueueSenders:
    """Two processes and one `multiprocessing.Queue`."""

    def __init__(self):
        context = multiprocessing.get_context("spawn")
        self._queue = context.Queue(2 * IN_FLIGHT)
        self._orders = [context.SimpleQueue() for _ in range(2)]
        self._processes = [
            context.Process(target=_serve, args=(orders, self._queue), daemon=True)
            for orders in self._orders
        ]
        for process in self._processes:
            process.start()

    def load(self, source: Source) -> None:
        for index, orders in enumerate(self._orders):
            orders.put(("load", (source, index * STEPS // 2), 1))
        for _ in self._orders:
            self._queue.get(timeout=120)

    def messages(self, packed: bool, count: int) -> Iterator:
        for orders in self._orders:
            orders.put(("message", (packed,), count // 2))
        return (self._queue.get(timeout=120) for _ in range(count))

    def close(self) -> None:
        for process in self._processes:
            process.kill()
            process.join()


def _serve(orders, queue) -> None:
    sender = Sender(2 * IN_FLIGHT + 2)  # A queue reads a message some time after `put`.
    while True:
        method, arguments, times = orders.get()
        for _ in range(times):
            queue.put(getattr(sender, method)(*arguments))


class RaySenders:
    """Two Ray actors on one node."""

    def __init__(self, node: str):
        self._actors = [actor_on(node, Sender) for _ in range(2)]

    def load(self, source: Source) -> None:
        ray.get([a.load.remote(source, i * STEPS // 2) for i, a in enumerate(self._actors)])

    def messages(self, packed: bool, count: int) -> Iterator:
        """From one generator in each actor, which spares Ray a call for every message."""
        limit = {"_generator_backpressure_num_objects": IN_FLIGHT}
        streams = [a.stream.options(**limit).remote(packed, count // 2) for a in self._actors]
        return (ray.get(message) for pair in zip(*streams, strict=True) for message in pair)

    def by_calls(self, packed: bool, count: int) -> Iterator:
        calls = (actor.message.remote(packed) for actor in islice(cycle(self._actors), count))
        return pipelined(calls, 2 * IN_FLIGHT)

    def close(self) -> None:
        for actor in self._actors:
            ray.kill(actor)


class SB3Holder:
    """SB3's buffer, giving arrays: Ray lends those to the learner, where it would copy tensors."""

    def __init__(self):
        from gymnasium import spaces
        from stable_baselines3.common.buffers import ReplayBuffer

        keep_freed_memory()
        frames = spaces.Box(0, 255, (4, 84, 84), np.uint8)
        self._buffer = ReplayBuffer(STEPS, frames, spaces.Discrete(18), device="cpu")
        self._buffer.to_torch = lambda array: array

    def load(self, source: Source) -> None:
        recording, buffer = source.open(), self._buffer
        steps = np.arange(STEPS)
        recording.observations(steps, out=buffer.observations[:, 0])
        recording.observations(steps, after=True, out=buffer.next_observations[:, 0])
        buffer.actions[:, 0, 0], buffer.rewards[:, 0] = recording.actions, steps
        buffer.dones[:, 0], buffer.timeouts[:, 0] = recording.done, recording.truncated
        buffer.full = True

    def sample(self, size: int) -> tuple:
        """A plain tuple, so that the learner need not import SB3."""
        return tuple(self._buffer.sample(size))


def actor_on(node: str, cls):
    return ray.remote(num_cpus=0, resources={node: 1}, enable_task_events=False)(cls).remote()


@contextmanager
def two_nodes():
    """A Ray on loopback whose nodes, like two machines, share no object store."""
    with tempfile.TemporaryDirectory(prefix="ff", ignore_cleanup_errors=True) as folder:
        variables = {
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_TMPDIR": folder,
            # Or the first game's dense arrays would pay for the stores' fresh pages.
            "RAY_preallocate_plasma_memory": "1",
            "PYTHONPATH": os.fspath(Path(__file__).parent.parent),
        }
        with environment(variables):
            cluster = Cluster()
            try:
                for name in NEAR, FAR:
                    with confined():
                        cluster.add_node(
                            resources={name: 100, "TPU": 0},
                            object_store_memory=2**30,
                            include_dashboard=False,
                            no_monitor=True,
                        )
                distributed.connect(cluster.address)
                yield
            finally:
                ray.shutdown()
                cluster.shutdown()
