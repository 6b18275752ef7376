"""The actor that holds one shard. Ray runs its calls one at a time, and restarts it."""

import functools
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import ray
from numpy.typing import NDArray

from fastframes import PrioritizedReplayBuffer, ReplayBuffer
from fastframes._replay.formats.damage import refusing
from fastframes._replay.formats.packets import order_of, schema_of
from fastframes._replay.reading.draws import mixed_seed
from fastframes._replay.schema.schema import Schema
from fastframes._replay.stores import shards
from fastframes.distributed._ids import Ids, new_base, to_global, to_local
from fastframes.distributed._snapshots import Snapshots

_REMEMBERED_WRITERS = 65_536
_ENDING_SECONDS = 10  # for the shard of a buffer that was just closed to let go of its files

Part = NDArray[np.uint8]  # Compressed rows. As an array, Ray's object store lends it uncopied.


class Status(NamedTuple):
    """What comes with every answer."""

    base: int  # of the ids, which also tells the shard's lives apart
    mass: float
    transitions: int
    nbytes: int
    added: int  # ever, less those lost
    resumed_at: int  # `added` when this life began
    reached: int  # `added` when the life before ended, if that was recorded
    problem: str | None  # with snapshots


class Plan(NamedTuple):
    shard: int
    shards: int
    empty: ReplayBuffer
    seed: int
    folder: Path | None
    snapshot_every: float


class Shard:
    """Each method returns `(status, result)`."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._buffer, self._base = plan, plan.empty, new_base()
        self._places: dict[int, int] = {}
        self._placed = self._reached = 0
        self._agreed: Schema | None = None
        self._files: Snapshots | None = None
        self._saving = threading.Lock()
        self._changed = False
        self._problem: str | None = None
        self._refusal: Exception | None = None  # Raised from here, Ray would bury it in its own.
        if plan.folder is not None:
            try:
                self._restore(plan.folder)
            except (OSError, ValueError) as error:
                self._refusal, self._problem = error, str(error)
        self._resumed_at = self._buffer.ids.stop
        self._buffer.seed(plan.seed)

    def _restore(self, folder: Path) -> None:
        files = Snapshots(folder, self._plan.shard, self._plan.shards)
        is_restart = ray.get_runtime_context().was_current_actor_reconstructed
        # After a restart the lock may still be with the life before, on a node that is cut off.
        if not files.lock(0 if is_restart else _ENDING_SECONDS) and not is_restart:
            raise ValueError(
                f"another buffer keeps its snapshots in {folder}: close it, or pass another folder"
            )
        try:
            self._buffer = files.load(self._buffer)
        except (OSError, ValueError) as error:
            if not is_restart:
                raise
            files.set_aside()
            self._problem = str(error)
        self._files, self._reached = files, files.read_count()
        files.write_count(self._buffer.ids.stop)
        threading.Thread(target=self._save_regularly, daemon=True).start()

    def started(self) -> tuple[Status, None]:
        if self._refusal is not None:
            raise self._refusal
        return self.status()

    def status(self) -> tuple[Status, None]:
        return self._status(), None

    def agree(self, fields: bytes) -> tuple[Status, None]:
        """Refuse other types than the first, also while this shard is empty."""
        schema = shards.schema_in(self._buffer)
        with refusing("the packet"):
            self._agreed = schema or self._agreed or schema_of(fields)
            order_of(self._agreed, fields)
        return self.status()

    def place(self, writer: int) -> tuple[Status, int]:
        """Deal writers out to the shards in turn. Hashing would leave some of a few shards idle."""
        if writer not in self._places:
            if len(self._places) == _REMEMBERED_WRITERS:
                del self._places[next(iter(self._places))]
            self._places[writer] = self._placed % self._plan.shards
            self._placed += 1
        return self._status(), self._places[writer]

    def ingest(self, packet: bytes) -> tuple[Status, Ids]:
        ids = self._buffer.ingest(packet)
        self._changed = True
        if self._files is not None:
            self._files.write_count(self._buffer.ids.stop)
        return self._status(), to_global(ids, self._plan.shard, self._base)

    def draw(
        self, counts: Sequence[int], n_step: int, gamma: float, seed: int | None = None
    ) -> tuple[Status, tuple[Status, list[Part | None]] | None]:
        """The status that the draws had, and a part for each count that is not 0.

        None if there is nothing to draw any more. With a seed, other callers' draws don't matter.
        """
        status = self._status()
        if any(counts) and not status.mass:
            return status, None
        sample = functools.partial(shards.sample_compressed, self._buffer)
        seeds = [None if seed is None else mixed_seed(seed, i) for i in range(len(counts))]
        parts = [sample(n, n_step, gamma, seeds[i]) if n else None for i, n in enumerate(counts)]
        return status, (status, parts)

    def update_priorities(self, ids: Ids, priorities: NDArray[np.float64]) -> tuple[Status, None]:
        assert isinstance(self._buffer, PrioritizedReplayBuffer)
        self._buffer.update_priorities(to_local(ids, self._base), priorities)
        self._changed = True
        return self.status()

    def reset_priorities(self) -> tuple[Status, None]:
        assert isinstance(self._buffer, PrioritizedReplayBuffer)
        self._buffer.reset_priorities()
        self._changed = True
        return self.status()

    def snapshot(self) -> tuple[Status, None]:
        if self._files is None:
            raise OSError(self._problem)
        self._save(self._files)
        return self.status()

    def _save(self, files: Snapshots) -> None:
        with self._saving:
            if not self._changed:
                return
            self._changed = False  # First, because packets go on arriving.
            try:
                self._buffer.save(files.path)
            except BaseException:
                self._changed = True
                raise
            self._problem = None

    def _save_regularly(self) -> None:
        assert self._files is not None
        while True:
            time.sleep(self._plan.snapshot_every)
            try:
                self._save(self._files)
            except (OSError, MemoryError, ValueError) as error:
                self._problem = f"the snapshot failed: {error}"

    def _status(self) -> Status:
        buffer = self._buffer
        held = buffer.ids
        return Status(
            self._base,
            shards.mass(buffer),
            len(held),
            buffer.nbytes,
            held.stop,
            self._resumed_at,
            self._reached,
            self._problem,
        )
