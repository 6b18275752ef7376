"""Each contender lives in a process of its own, so that it shares no heap with another.

Processes are forked from a server that has imported the peers and done nothing else. The server
never imports fastframes, which reads ``FASTFRAMES_SIMD`` on import.
"""

import gc
import multiprocessing
import os
import pickle
import traceback
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from multiprocessing import forkserver
from unittest import mock

from .machine import CPUS

_PRELOAD = [
    "pytest",
    "blosc2",
    "cpprb",
    "cv2",
    "gym",
    "sb3_extra_buffers.compressed",
    "stable_baselines3",
    "tianshou.data",
    "torchrl.data",
]
# One thread, and huge pages for large tensors, as NumPy asks for by default.
_ENVIRON = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "THP_MEM_ALLOC_ENABLE": "1"}


class Worker:
    """The object that `make()` returns in a fresh process. Its methods are called by name."""

    def __init__(self, make: Callable[[], object], environ: Mapping[str, str]):
        self._pipe, theirs = _context().Pipe()
        self._process = _context().Process(target=_serve, args=(theirs, environ), daemon=True)
        self._process.start()
        theirs.close()
        self._pipe.send(make)  # Not an argument of the process: unpickling it imports modules.

    def __call__(self, method: str, *args):
        self._pipe.send((method, args))
        try:
            failure, result = self._pipe.recv()
        except (EOFError, ConnectionError):
            self._process.join()
            code = self._process.exitcode
            hint = ": is the machine out of memory?" if code == -9 else ""
            raise RuntimeError(f"a worker ended with status {code} in {method}{hint}") from None
        if failure:
            raise RuntimeError(f"{method} failed in a worker:\n{failure}")
        return result

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *_) -> None:
        self._pipe.close()
        self._process.join(5)
        self._process.kill()
        self._process.join()


@contextmanager
def started(makers: Mapping[str, Callable[[], object]], *args, environs: Mapping | None = None):
    """A worker for each name, holding `make(*args)`."""
    with ExitStack() as stack:
        yield {
            name: stack.enter_context(Worker(partial(make, *args), (environs or {}).get(name, {})))
            for name, make in makers.items()
        }


@contextmanager
def filled(makers: Mapping[str, Callable[[], object]], *args, check: tuple = ("check",)):
    """`started`, with every `Contender` filled, and checked by this method and arguments."""
    with started(makers, *args) as workers:
        each(workers, "fill")
        each(workers, *check)
        yield workers


def each(workers: Mapping[str, Worker], method: str, *args) -> dict:
    """Call a method of every worker, in order, on all cores at once. Not for timing."""
    with ThreadPoolExecutor(len(CPUS)) as pool:
        results = pool.map(lambda worker: worker(method, *args), workers.values())
        return dict(zip(workers, results, strict=True))


def timers(workers: Mapping[str, Worker], operation: str, *args) -> dict[str, Callable[[], float]]:
    """For each worker, a function that times one round of a `timing.Subject`'s operation."""
    return {name: partial(worker, "round", operation, *args) for name, worker in workers.items()}


@cache
def _context():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_PRELOAD)
    with mock.patch.dict(os.environ, _ENVIRON):
        forkserver.ensure_running()
    return context


def _serve(pipe, environ: Mapping[str, str]) -> None:
    os.environ.update(environ)
    gc.freeze()  # Or a collection would walk every imported library in the middle of a round.
    subject = None
    make = pipe.recv_bytes()
    while True:
        try:
            method, args = pipe.recv()
        except EOFError:
            return
        try:
            if subject is None:
                subject = pickle.loads(make)()
            pipe.send((None, getattr(subject, method)(*args)))
        except Exception:
            pipe.send((traceback.format_exc(), None))
