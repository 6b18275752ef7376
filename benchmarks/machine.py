"""A process's memory and cores. Needs Linux and glibc."""

import ctypes
import gc
import os
from contextlib import contextmanager

import psutil

CPUS = sorted(os.sched_getaffinity(0))

_libc = ctypes.CDLL(None)
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def resident() -> int:
    """Resident bytes that no file backs, so neither library code nor the mapped recording."""
    memory = psutil.Process().memory_info()
    return memory.rss - memory.shared


def baseline() -> int:
    """`resident` once the free heap is given back, so that reusing it will count as growth."""
    gc.collect()
    _libc.malloc_trim(0)
    return resident()


def keep_freed_memory() -> None:
    """Stop malloc from giving pages back.

    By default it is the heap's layout that decides whether a peer's every batch lands on fresh
    pages, which can double its time. This gives each peer its lucky case.
    """
    _libc.mallopt(_M_MMAP_MAX, 0)
    _libc.mallopt(_M_TRIM_THRESHOLD, -1)


@contextmanager
def pinned(cores: int = 1):
    """Run on the last `cores` cores, the same ones in every process."""
    os.sched_setaffinity(0, CPUS[-cores:])
    try:
        yield
    finally:
        os.sched_setaffinity(0, CPUS)
