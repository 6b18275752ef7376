"""A file that one `DatasetWriter` has to itself."""

import contextlib
import dataclasses
import io
import json
import os
import weakref
from collections.abc import Callable

from fastframes._paths import Pathlike, file_to_write
from fastframes._replay import _core
from fastframes._replay.formats import entries, files
from fastframes._replay.formats.damage import refusing
from fastframes._replay.formats.metadata import Metadata
from fastframes._replay.schema.content import State
from fastframes._replay.schema.options import Options
from fastframes._replay.stores.opening import AS_DATASET, Gathered
from fastframes._support import atomic, file_locks
from fastframes._support.arguments import random_state
from fastframes._support.locks import Guard


class GrowingFile:
    """Hold `guard.lock` around each use. The file changes only from `start` on."""

    appender: _core.AppenderCore | None = None  # once the fields are known
    log: _core.EntryLog

    def __init__(self, path: Pathlike, if_new: Options) -> None:
        self.path, self.guard = os.path.abspath(file_to_write(path)), Guard()
        opened = _locked(self.path, if_new)
        self._file: io.IOBase = opened
        self._refusal = "the DatasetWriter is closed"
        _OPEN.add(self)
        try:
            self._read(opened)
            # Closing a buffered file seeks back, and a forked child shares that position.
            self._file = opened.detach()
        except BaseException:
            self.abandon()
            raise

    @property
    def is_closed(self) -> bool:
        return self._file.closed

    def start(self, metadata: Metadata) -> None:
        """Cut off a torn end, and add what is new of `metadata`."""
        known = self.options.metadata
        for key in metadata:
            if key in known and known[key] != metadata[key]:
                raise ValueError(
                    f"metadata[{key!r}] is {metadata[key]!r}, but the episodes in {self.path!r} "
                    f"have {known[key]!r}. Leave that key out, or write another file"
                )
        self.log = _core.EntryLog(self._file.fileno(), os.fsencode(self.path), self._follower)
        del self._follower  # It maps the file.
        if new := {key: value for key, value in metadata.items() if key not in known}:
            self.log.describe(json.dumps(new))

    def require_open(self) -> None:
        if self.is_closed:
            raise ValueError(self._refusal)

    def flush(self) -> None:
        if self.appender:
            self.appender.flush(self.appender.waiting_streams())
        os.fsync(self._file.fileno())

    def close(self) -> None:
        with self.guard.lock:
            if not self.is_closed:
                self.flush()
                self.abandon()

    def abandon(self) -> None:
        if hasattr(self, "log"):
            self.log.close()
        self.appender = None
        self._file.close()

    def _read(self, opened: io.BufferedRandom) -> None:
        """As a dataset would, so that nothing is appended behind what no reader could pass."""
        base = files.read_base(opened, self.path, **AS_DATASET)
        found = Gathered(base.state.options, base.state.content)
        files.refuse_steps(found.content, self.path)
        if base.version < _core.FIRST_GROWING_VERSION:
            opener = "ReplayBuffer.load" if base.has_priorities else "Dataset.open"
            raise ValueError(
                f"the file {self.path!r} has version {base.version} of the format, which cannot "
                f"grow. Upgrade it once with {opener}(path).save(path)"
            )
        self.saved_ids = range(*found.content.core.id_range()) if found.content else range(0)
        self._follower = entries.follow(
            self.path, base.end, leaves_frames=True, loading=base.loading
        )
        with refusing(f"the file {self.path!r}"):
            entries.take(self._follower, self._file.fileno(), found.content_for)
            metadata = base.state.options.metadata | entries.new_metadata(self._follower)
        self.options = dataclasses.replace(base.state.options, metadata=metadata)
        self.fields = found.content.schema.description if found.content else None


def _locked(path: str, if_new: Options) -> io.BufferedRandom:
    """No reader ever finds a new file without its start."""
    if os.path.exists(path) and not os.path.isfile(path):
        kind = IsADirectoryError if os.path.isdir(path) else OSError
        raise kind(f"cannot append to {path!r}: it exists and is not a regular file")
    while True:
        if not os.path.exists(path):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with contextlib.suppress(FileExistsError):
                _create(path, if_new, atomic.rename_new)
        files.require_ours(path)
        with contextlib.ExitStack() as closing:
            file = closing.enter_context(open(path, "rb+"))
            if not file_locks.lock(file.fileno()):
                raise files.in_use(path)
            status = os.fstat(file.fileno())
            if not os.path.samestat(status, os.stat(path)):
                continue
            if status.st_size:
                closing.pop_all()
                return file
            if os.name != "posix":  # Windows replaces no file that is open.
                file.close()
            _create(path, if_new, os.replace)


def _create(path: str, options: Options, rename: Callable[[str, str], None]) -> None:
    with atomic.replacing(path, rename) as file:
        files.write(file, State(options, random_state(None), False, None))


_OPEN: weakref.WeakSet[GrowingFile] = weakref.WeakSet()


def _leave_to_parent() -> None:
    """A child's descriptor would keep the lock after its parent has died."""
    for file in _OPEN:
        file.abandon()
        file._refusal = (
            "this DatasetWriter belongs to the process that made it. Make one in each process, "
            "with a file of its own"
        )


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_to_parent)
