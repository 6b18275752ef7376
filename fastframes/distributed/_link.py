"""A handle's side of one shard: its calls, what it last said, and whether it is up."""

import itertools
import logging
import threading
import time
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import ray
from ray.exceptions import GetTimeoutError, RayError, RayTaskError

from fastframes.distributed._shard import Status

logger = logging.getLogger("fastframes.distributed")

_PATIENCE_SECONDS = 10  # for a shard that is not known to be dead, while others could serve
_UNANSWERED_UPDATES = 16


class Call(NamedTuple):
    link: "Link"
    number: int
    ref: Any


class Link:
    """Thread safe. A copy in another process starts with no calls under way."""

    def __init__(self, actor: Any, index: int, capacity: int, timeout: float) -> None:
        self.actor, self.index, self.timeout, self._capacity = actor, index, timeout, capacity
        self.status = Status(-1, 0.0, 0, 0, 0, 0, 0, None)
        self.restarts = self.lost = 0
        self._numbers, self._heard = itertools.count(), -1
        self._probe: Call | None = None  # while the shard is down
        self._write: Call | None = None  # one that timed out
        self._updates: deque[Call] = deque()
        self._state, self._writing, self._updating = (threading.Lock() for _ in range(3))

    def __reduce__(self) -> tuple[Any, ...]:
        known = {"status": self.status, "restarts": self.restarts, "lost": self.lost}
        return Link, (self.actor, self.index, self._capacity, self.timeout), known

    def call(self, method: str, *arguments: Any) -> Call:
        """A call that fails if the shard dies."""
        return Call(self, next(self._numbers), getattr(self.actor, method).remote(*arguments))

    def insist(self, method: str, *arguments: Any) -> Call:
        """A call that Ray makes again until a life of the shard answers."""
        retried = getattr(self.actor, method).options(max_task_retries=-1)
        return Call(self, next(self._numbers), retried.remote(*arguments))

    def result(self, call: Call, timeout: float | None) -> Any:
        """Raises what the shard raised, `TimeoutError`, or `ConnectionError` if it died."""
        try:
            status, result = ray.get(call.ref, timeout=timeout)
        except GetTimeoutError:
            raise TimeoutError(f"shard {self.index} gave no answer in {timeout:g} s") from None
        except RayTaskError as error:
            raise error.cause from None
        except RayError as error:
            raise ConnectionError(
                f"shard {self.index} is gone: the buffer was closed, the process that made it "
                "ended, or the shard could not start"
            ) from error
        self._hear(call.number, status)
        return result

    def try_result(self, call: Call, deadline: float) -> Any:
        """The result, or None with the shard marked as down."""
        try:
            return self.result(call, max(0.0, deadline - time.monotonic()))
        except (TimeoutError, ConnectionError):
            with self._state:
                if self._probe is None:
                    logger.warning("shard %d is down: sampling goes on without it", self.index)
                    self._probe = self.insist("status")
            return None

    def patience(self) -> float:
        """The deadline for a call made now."""
        return time.monotonic() + min(_PATIENCE_SECONDS, self.timeout)

    def is_up(self) -> bool:
        if (probe := self._probe) is not None and ray.wait([probe.ref], timeout=0)[0]:
            self.result(probe, None)
            self._probe = None
        return self._probe is None

    def write(self, packet: bytes) -> Any:
        """One packet at a time. A repeat is safe, since the shard takes a packet once."""
        with self._writing:
            if self._write is not None and not ray.wait([self._write.ref], timeout=self.timeout)[0]:
                raise TimeoutError(f"shard {self.index} has not answered an earlier packet yet")
            self._write = self.insist("ingest", packet)
            ids = self.result(self._write, self.timeout)
            self._write = None
            return ids.copy()  # Ray's arrays are read-only.

    def update(self, *arguments: Any) -> None:
        """Waits only when too many are unanswered. For a dead shard the ids are stale anyway."""
        with self._updating:
            if len(self._updates) == _UNANSWERED_UPDATES:
                self.try_result(self._updates.popleft(), self.patience())
            if self.is_up():
                self._updates.append(self.call("update_priorities", *arguments))
            else:
                self._updates.clear()

    def _hear(self, number: int, status: Status) -> None:
        with self._state:
            if number < self._heard:  # Answers are not always read in order.
                return
            before, self.status, self._heard = self.status, status, number
            if status.base != before.base:
                unsaved = max(status.reached, before.added) - status.resumed_at
                lost = min(max(0, unsaved), self._capacity)
                restarted = before.base >= 0
                self.lost, self.restarts = self.lost + lost, self.restarts + restarted
                if restarted or lost:
                    text = "shard %d restarted and lost %d transitions"
                    logger.warning(text, self.index, lost)
            if status.problem not in (None, before.problem):
                logger.warning("shard %d: %s", self.index, status.problem)


def try_results(calls: Sequence[Call]) -> list[Any]:
    """`Link.try_result` of each, with one deadline for all."""
    deadline = max((call.link.patience() for call in calls), default=0.0)
    return [call.link.try_result(call, deadline) for call in calls]


def refresh(links: Sequence[Link]) -> list[Link]:
    """The links that are up, each with a status that is newer than this call."""
    try_results([link.call("status") for link in links if link.is_up()])
    return [link for link in links if link.is_up()]
