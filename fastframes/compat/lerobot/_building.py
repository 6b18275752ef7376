"""Filling the cache: threads decode and compress runs of frames, and one appends them in order."""

import collections
import contextlib
import errno
import shutil
import sys
import threading
from collections.abc import Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import filelock
import numpy as np
from lerobot.datasets.video_utils import VideoDecoderCache
from tqdm import tqdm

from fastframes import DatasetWriter, TransitionWriter
from fastframes._replay import _core
from fastframes.compat.lerobot._cache import Cache
from fastframes.compat.lerobot._cameras import Camera, Rows
from fastframes.compat.lerobot._reader import CachedReader

_RUN_VALUES, _LONGEST_RUN = 24 << 20, 128  # They bound a thread's memory.
_MOST_THREADS = 32
_SPARE = 4096  # for what a file adds to a packet, beside a checksum for each 8 KiB
_said: set[str] = set()


class _Run(NamedTuple):
    camera: Camera
    episode: int
    rows: Rows
    names: Rows


def build(cache: Cache, reader: CachedReader, budget: int | None) -> None:
    """Several processes may call it at once. One builds, and the others wait."""
    if not reader.cameras:
        return
    cache.home.mkdir(parents=True, exist_ok=True)
    with locked(str(cache.home / "lock")):
        cache.drop_stale()
        if budget is None:
            budget = (shutil.disk_usage(cache.home).free + cache.nbytes()) // 2
        elif cache.nbytes() > budget:
            for key in cache.paths:
                cache.drop(key)
        runs = _missing_runs(cache, reader)
        unfit = _fill(cache, reader, runs, budget) if runs else False
        if runs:
            cache.reopen()
            runs = _missing_runs(cache, reader)
    if missing := sum(len(run.rows) for run in runs):
        total = len(reader.hf_dataset) * len(reader.cameras)
        cause = f"do not fit in {_size(budget)}" if unfit else "could not be decoded in one shape"
        _say(
            f"{missing:,} of {total:,} frames ({missing / total:.0%}) {cause}, so they are read as "
            "LeRobot reads them"
        )


@contextlib.contextmanager
def locked(path: str) -> Generator[None, None, None]:
    lock = filelock.FileLock(path)
    try:
        lock.acquire(timeout=1)
    except filelock.Timeout:
        _say("waiting for another process to build the cache")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _missing_runs(cache: Cache, reader: CachedReader) -> list[_Run]:
    """Episode by episode, so that a cache which is cut short has whole items."""
    numbers = reader.table().numbers
    episodes = numbers["episode_index"].whole()
    runs = []
    for camera in reader.cameras:
        names = camera.names(episodes, np.arange(len(episodes)), numbers)
        missing = np.flatnonzero(cache.find(camera.key, names) < 0)
        most = min(max(_RUN_VALUES // camera.values, 1), _LONGEST_RUN)
        cuts = np.flatnonzero((np.diff(missing) != 1) | (np.diff(episodes[missing]) != 0)) + 1
        for stretch in np.split(missing, cuts) if len(missing) else ():
            for rows in np.array_split(stretch, -(-len(stretch) // most)):
                runs.append(_Run(camera, int(episodes[rows[0]]), rows, names[rows]))
    return sorted(runs, key=lambda run: run.rows[0])


def _fill(cache: Cache, reader: CachedReader, runs: Sequence[_Run], budget: int) -> bool:
    """Returns whether it ran out of room."""
    total, before = sum(len(run.rows) for run in runs), cache.nbytes()
    done, is_announced = 0, False
    with contextlib.ExitStack() as stack:
        bar = stack.enter_context(
            tqdm(desc="fastframes cache", total=total, unit="frame", disable=None, leave=False)
        )
        writers: dict[str, DatasetWriter] = {}
        packets = stack.enter_context(contextlib.closing(_packets(reader, runs)))
        for number, (run, packet) in enumerate(zip(runs, packets, strict=True)):
            key = run.camera.key
            if cache.nbytes() + 1.001 * len(packet) + _SPARE > budget:
                return True
            try:
                if packet and key not in writers:
                    writers[key] = stack.enter_context(DatasetWriter(cache.paths[key]))
                if packet:
                    with contextlib.suppress(ValueError):  # Its pictures have another shape.
                        writers[key].ingest(packet)
            except OSError as error:
                if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                    raise
                return True
            done += len(run.rows)
            bar.update(len(run.rows))
            if (
                not is_announced
                and number + 1 >= min(2 * len(reader.cameras), len(runs))
                and writers
            ):
                is_announced = True
                expected = min(before + (cache.nbytes() - before) * total / done, budget)
                _say(f"caching {total:,} frames in {cache.home}: expect about {_size(expected)}")
    return False


def _packets(reader: CachedReader, runs: Sequence[_Run]) -> Generator[bytes, None, None]:
    """One for each run, or no bytes if LeRobot cannot decode it. It will say why when asked."""
    numbers, own = reader.table().numbers, threading.local()
    # LeRobot's shared decoders are not for threads, and would break workers that are forked later.
    all_decoders: list[Any] = []

    def encode(run: _Run) -> bytes:
        if not hasattr(own, "decoders"):
            own.decoders = VideoDecoderCache(2 * len(reader.cameras))
            all_decoders.append(own.decoders)
        try:
            frames = run.camera.decode(run.episode, run.rows, numbers, own.decoders)
        except MemoryError:
            raise
        except Exception:
            return b""
        writer = TransitionWriter(stack_size=1)
        writer.add_episode(frames, run.names, np.zeros(len(frames)), terminated=True)
        return writer.flush()

    threads = min(_core.usable_cpus(), _MOST_THREADS)
    pool, started = ThreadPoolExecutor(threads), collections.deque[Future[bytes]]()
    try:
        for run in runs:
            started.append(pool.submit(encode, run))
            if len(started) > 2 * threads:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
        for decoders in all_decoders:
            decoders.clear()


def _size(nbytes: float) -> str:
    return tqdm.format_sizeof(nbytes, "B")


def _say(text: str) -> None:
    """Once, although a training makes its dataset several times."""
    if text not in _said:
        _said.add(text)
        tqdm.write(f"fastframes: {text}", sys.stderr)
