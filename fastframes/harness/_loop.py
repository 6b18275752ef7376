"""The loop around an agent's iterations: reports, checkpoints and Ctrl-C."""

import contextlib
import logging
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from fastframes.harness._agent import Agent
from fastframes.harness._checkpoints import Checkpoint, list_checkpoints, write_checkpoint
from fastframes.harness._logs import log
from fastframes.harness._optim import Schedule
from fastframes.harness._progress import Progress
from fastframes.harness._reporting import Reporter


class Loop:
    def __init__(
        self,
        agent: Agent[Any, Any],
        progress: Progress,
        reporter: Reporter,
        run: Path,
        metadata: dict[str, Any],
        on_checkpoint: Callable[[Path, dict[str, float]], None] | None = None,
    ) -> None:
        """`on_checkpoint` gets each new checkpoint's path and the run's summary."""
        self._agent, self._progress, self._reporter = agent, progress, reporter
        self._run, self._metadata, self._on_checkpoint = run, metadata, on_checkpoint

    def run(
        self, criteria: Mapping[str, float], schedule: Schedule, seed: int, origin: float
    ) -> str:
        agent, progress = self._agent, self._progress
        iterations = agent.iterations(schedule, seed)
        try:
            with _deferred_interrupt() as interrupted, contextlib.closing(iterations):
                while (reason := progress.met(criteria)) is None and not interrupted.is_set():
                    iteration = next(iterations)
                    seconds = time.monotonic() - origin
                    self._reporter.add(progress.advance(iteration, agent.steps, seconds))
                    if progress.iterations % agent.options.checkpoint_every == 0:
                        self._save()
                self._save()
        except KeyboardInterrupt:
            self._save()
            log(logging.INFO, "stop", reason="interrupt")
            raise
        except Exception as error:
            # Nothing is saved: the agent's state may be what went wrong.
            log(logging.ERROR, "stop", reason="error", error=str(error))
            raise
        assert reason is not None
        log(logging.INFO, "stop", reason=reason)
        return reason

    def _save(self) -> None:
        agent, saved = self._agent, list_checkpoints(self._run)
        if agent.steps == (Checkpoint.read(saved[-1]).steps if saved else 0):
            return
        state = {
            "steps": agent.steps,
            "return_mean": self._progress.summary().get("return_mean"),
            "progress": self._progress.state(),
            "metadata": self._metadata,
        }
        path = write_checkpoint(self._run, state, agent.save, agent.options.keep_checkpoints)
        log(logging.INFO, "checkpoint", path=str(path), return_mean=state["return_mean"])
        if agent.options.histograms:
            self._reporter.add_histograms(agent)
        if self._on_checkpoint is not None:
            self._on_checkpoint(path, self._progress.summary())


@contextlib.contextmanager
def _deferred_interrupt() -> Iterator[threading.Event]:
    """Hold the first Ctrl-C until the block ends, so that it never lands inside an update."""
    interrupted = threading.Event()
    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield interrupted
        return

    def hold(*_: object) -> None:
        interrupted.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    signal.signal(signal.SIGINT, hold)
    try:
        yield interrupted
    except ChildProcessError:
        if not interrupted.is_set():  # Ctrl-C also ends workers that are still starting.
            raise
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    if interrupted.is_set():
        raise KeyboardInterrupt
