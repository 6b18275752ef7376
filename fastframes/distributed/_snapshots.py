"""A shard's files.

    shard-0-of-2.ffrb     the last snapshot, as `ReplayBuffer.save` writes it
    shard-0-of-2.count    "FFCOUNT1", then the transitions ever added, as a little-endian uint64

The count is rewritten at every packet, so that the next life knows how many the snapshot lacks.
"""

import contextlib
import struct
from pathlib import Path

from fastframes import ReplayBuffer

_COUNT = struct.Struct("<8sQ")
_MAGIC = b"FFCOUNT1"
_FIXED_OPTIONS = ("capacity", "alpha", "max_bytes")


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

    def load(self, empty: ReplayBuffer) -> ReplayBuffer:
        """The snapshot, which must have the options of `empty`, or that if there is none."""
        if not self.path.exists():
            return empty
        buffer = ReplayBuffer.load(self.path)
        for name in _FIXED_OPTIONS:
            saved, wanted = getattr(buffer._options, name), getattr(empty._options, name)
            if saved != wanted:
                raise ValueError(f"{self.path} has {name} {saved}, but its shard has {wanted}")
        return buffer

    def set_aside(self) -> None:
        """Keep a snapshot that does not load from being overwritten."""
        with contextlib.suppress(OSError):
            self.path.replace(self.path.with_suffix(".damaged"))

    def read_count(self) -> int:
        self._counter.seek(0)
        magic, count = _COUNT.unpack(self._counter.read(_COUNT.size).ljust(_COUNT.size))
        return int(count) if magic == _MAGIC else 0

    def write_count(self, count: int) -> None:
        with contextlib.suppress(OSError):  # The packet is in. A full disk shows at the snapshot.
            self._counter.seek(0)
            self._counter.write(_COUNT.pack(_MAGIC, count))
