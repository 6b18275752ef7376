import contextlib
import os
import time

import gymnasium
import numpy as np
import ray

from fastframes import TransitionWriter


def packet(numbers, writer=None, priorities=None):
    """Steps from each number to the next, which have that number as action and as reward."""
    writer = TransitionWriter() if writer is None else writer
    numbers = np.asarray(numbers)
    ends = np.zeros(len(numbers), bool)
    writer.add_batch(numbers, numbers, numbers, numbers + 1, ends, streams=0, priorities=priorities)
    return writer.flush()


def inside(buffer, shard, function):
    """The result of `function(actor)` in a shard's process, once that is up."""
    call = buffer._links[shard].actor.__ray_call__.options(max_task_retries=-1)
    return ray.get(call.remote(function))


def pid_of(buffer, shard):
    return inside(buffer, shard, lambda _: os.getpid())


def node_of(buffer, shard):
    return inside(buffer, shard, lambda _: ray.get_runtime_context().get_node_id())


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.02)


class Signalling(gymnasium.Wrapper):
    """The first in an actor to make `after` steps sends a signal, by default to that actor."""

    def __init__(self, env, marker, after, signal, pid=None):
        super().__init__(env)
        self._marker, self._left, self._signal, self._pid = marker, after, signal, pid

    def step(self, action):
        self._left -= 1
        if self._left == 0 and ray.get_runtime_context().get_actor_id():
            with contextlib.suppress(FileExistsError):
                self._marker.touch(exist_ok=False)
                os.kill(self._pid or os.getpid(), self._signal)
        return super().step(action)
