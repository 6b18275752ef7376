"""Worker processes that each send a stream of reports, and whose failure is never a hang.

Each has a pipe of its own. A shared queue has a lock, which a killed worker could take with it.
"""

import contextlib
import logging
import multiprocessing.connection
import os
import signal
import threading
import time
import traceback
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, Generic, TypeVar

import cloudpickle
import torch.multiprocessing

from fastframes.harness._runtime.logs import log, logger, logging_to

T = TypeVar("T")

_EXIT_SECONDS = 5


@dataclass(frozen=True)
class _Failure:
    summary: str
    traceback: str
    not_finite: bool


@dataclass
class Portable(Generic[T]):
    """A value that reaches a worker even with lambdas and local classes inside."""

    value: T

    def __getstate__(self) -> Any:
        return cloudpickle.dumps(self.value)

    def __setstate__(self, state: bytes) -> None:
        self.value = cloudpickle.loads(state)


class WorkerTraceback(Exception):
    """The cause of a failure in another process. Its text is that process's traceback."""


class _Finished:
    """The last message of a job that has an end."""


class _Forward(logging.Handler):
    def __init__(self, pipe: Connection) -> None:
        super().__init__()
        self._pipe = pipe

    def emit(self, record: logging.LogRecord) -> None:
        self._pipe.send(record)


def _end_with_parent() -> None:
    """Even if the parent was killed, and the environment hangs."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _serve(job: Callable[[], Generator[Any, None, None]], pipe: Connection, level: str) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # The parent decides when to stop.
        signal.signal(number, lambda *_: None)  # Unlike SIG_IGN, child programs do not inherit it.
    threading.Thread(target=_end_with_parent, daemon=True).start()
    torch.set_num_threads(1)
    logger.propagate = False
    try:
        with logging_to(_Forward(pipe), level), contextlib.closing(job()) as reports:
            for report in reports:
                pipe.send(report)
        pipe.send(_Finished())
    except Exception as error:
        # A closed pipe, which is how the parent stops a worker, fails once more here.
        with contextlib.suppress(OSError):
            not_finite = isinstance(error, FloatingPointError)
            summary = str(error) if not_finite else f"{type(error).__name__}: {error}"
            pipe.send(_Failure(" ".join(summary.split()), traceback.format_exc(), not_finite))


def in_processes(
    jobs: Sequence[Callable[[], Generator[T, None, None]]], log_level: str
) -> Generator[T, None, None]:
    """Run each job in a process, and yield reports as they come, until all jobs have ended."""
    # A forked child would inherit OpenMP's and CUDA's state without their threads.
    context = torch.multiprocessing.get_context("spawn")
    workers: dict[Any, BaseProcess] = {}
    try:
        for index, job in enumerate(jobs):
            reader, writer = context.Pipe(duplex=False)
            process = context.Process(
                target=_serve, args=(job, writer, log_level), name=f"worker-{index}", daemon=True
            )
            with writer:
                process.start()
            workers[reader] = process
        running = dict(workers)
        while running:
            ready = multiprocessing.connection.wait(list(running), timeout=1)
            for pipe, worker in list(running.items()):
                if pipe in ready:
                    for message in _receive(pipe, worker):
                        if isinstance(message, _Finished):
                            del running[pipe]
                        else:
                            yield message
                elif not worker.is_alive() and not pipe.poll():  # Its own child holds the pipe.
                    raise _died(worker)
    finally:
        for pipe in workers:
            pipe.close()
        deadline = time.monotonic() + _EXIT_SECONDS
        try:
            for worker in workers.values():
                worker.join(max(0, deadline - time.monotonic()))
        finally:  # One more Ctrl-C cuts the wait short.
            for worker in workers.values():
                worker.kill()
                worker.join()


def in_turn(
    jobs: Sequence[Callable[[], Generator[T, None, None]]],
) -> Generator[T, None, None]:
    """Run the same jobs in this process, one report each at a time."""
    with contextlib.ExitStack() as stack:
        streams = [stack.enter_context(contextlib.closing(job())) for job in jobs]
        while True:
            yield from map(next, streams)


def _receive(pipe: Connection, worker: BaseProcess) -> Iterable[Any]:
    try:
        message = pipe.recv()
    except (EOFError, OSError):
        raise _died(worker) from None
    if isinstance(message, logging.LogRecord):
        logger.handle(message)
        return []
    if isinstance(message, _Failure):
        log(logging.ERROR, "worker failed", worker=worker.name, traceback=message.traceback)
        kind = FloatingPointError if message.not_finite else ChildProcessError
        cause = None if message.not_finite else WorkerTraceback(message.traceback)
        raise kind(f"{worker.name} failed: {message.summary}") from cause
    return [message]


def _died(worker: BaseProcess) -> ChildProcessError:
    worker.join(_EXIT_SECONDS)
    code = worker.exitcode
    if code is not None and code < 0:
        return ChildProcessError(f"{worker.name} died of signal {-code}")
    return ChildProcessError(
        f"{worker.name} died with exit code {code} (a script that starts workers must do so "
        'under `if __name__ == "__main__":`)'
    )
