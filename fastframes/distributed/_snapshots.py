"""A shard's files.

    shard-0-of-2.ffrb     the last snapshot, as `ReplayBuffer.save` writes it
    shard-0-of-2.count    "FFCOUNT1", then the transitions ever added, as a little-endian uint64
    shard-0.lock          empty, and locked while the shard lives

The count is rewritten at every packet, so that the next life knows how many the snapshot lacks.
"""

import contextlib
import itertools
import struct
from pathlib import Path

import filelock

from fastframes import ReplayBuffer
from fastframes._replay.stores.shards import fixed_options

_COUNT = struct.Struct("<8sQ")
_MAGIC = b"FFCOUNT1"


class Snapshots:
    def __init__(self, folder: Path, index: int, shards: int) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for file in folder.glob("shard-*-of-*.ffrb"):
            if (saved := file.stem.rpartition("-")[2]) != str(shards):
                raise ValueError(f"shards is {shards}, but {folder} holds snapshots of {saved}")
        self.path = folder / f"shard-{index}-of-{shards}.ffrb"
        counter = self.path.with_suffix(".count")
        counter.touch()
        self._counter = counter.open("r+b", buffering=0)
        self._lock = filelock.FileLock(folder / f"shard-{index}.lock", thread_local=False)

    def lock(self, seconds: float) -> bool:
        """Whether these files are this process's alone, from now until it ends."""
        with contextlib.suppress(filelock.Timeout):
            self._lock.acquire(seconds)
        return self._lock.is_locked

    def load(self, empty: ReplayBuffer) -> ReplayBuffer:
        """The snapshot, which must have the options of `empty`, or that if there is none."""
        if not self.path.exists():
            return empty
        buffer = ReplayBuffer.load(self.path)
        for name, wanted in fixed_options(empty).items():
            if (saved := fixed_options(buffer)[name]) != wanted:
                raise ValueError(f"{self.path} has {name} {saved}, but its shard has {wanted}")
        return buffer

    def set_aside(self) -> None:
        """Keep a snapshot that does not load from being overwritten."""
        names = (self.path.with_suffix(f".damaged{number or ''}") for number in itertools.count())
        with contextlib.suppress(OSError):
            self.path.replace(next(name for name in names if not name.exists()))

    def read_count(self) -> int:
        self._counter.seek(0)
        magic, count = _COUNT.unpack(self._counter.read(_COUNT.size).ljust(_COUNT.size))
        return int(count) if magic == _MAGIC else 0

    def write_count(self, count: int) -> None:
        with contextlib.suppress(OSError):  # The packet is in. A full disk shows at the snapshot.
            self._counter.seek(0)
            self._counter.write(_COUNT.pack(_MAGIC, count))
