"""Timing that stands up to a noisy machine: short rounds, taken in turn and compared in pairs."""

from collections.abc import Callable, Mapping
from statistics import fmean, median
from time import perf_counter, process_time
from typing import NamedTuple

from .machine import keep_freed_memory, pinned

ROUNDS = 9
ROUND_SECONDS = 0.01
OURS = "ours"

Timers = Mapping[str, Callable[[], float]]


class Operation(NamedTuple):
    """What is timed is `call(*prepare())`, without `prepare` and with freeing the result."""

    call: Callable[..., object]
    prepare: Callable[[], tuple] = tuple
    steps: int = 1  # how many steps one call makes: times are per step


class Subject:
    """Something in a worker, with methods that return an `Operation`."""

    threads = 1
    waits = False  # whether its calls wait for a disk
    keeps_freed_memory = True

    def round(self, method: str, *args) -> float:
        """Mean seconds a step, so that work done only now and then is counted."""
        if self.keeps_freed_memory:
            keep_freed_memory()
        call, prepare, steps = getattr(self, method)(*args)
        only_computes = self.threads == 1 and not self.waits

        def once() -> float:
            arguments = prepare()
            cpu_start = process_time()
            start = perf_counter()
            call(*arguments)
            wall = perf_counter() - start
            # The CPU clock is slow to read, so it is the lesser only if the core was taken away.
            return min(wall, process_time() - cpu_start) if only_computes else wall

        with pinned(self.threads):
            # The first call only refills the caches, unless it is too long for them to matter.
            first = once()
            if first > 3 * ROUND_SECONDS or self.waits:
                return first / steps
            end = perf_counter() + ROUND_SECONDS
            times = [once()]
            while perf_counter() < end:
                times.append(once())
        return fmean(times) / steps


class Rounds:
    """The times of contenders that take turns, one of which is `OURS`."""

    def __init__(self, timers: Timers):
        self._timers = timers
        self._times: dict[str, list[float]] = {name: [] for name in timers}

    def run_others(self) -> None:
        others = [name for name in self._timers if name != OURS]
        for name in others[:: -1 if len(self._times[OURS]) % 2 else 1]:
            self._times[name].append(self._timers[name]())

    def run_ours(self) -> float:
        self._times[OURS].append(self._timers[OURS]())
        return self._times[OURS][-1]

    def ours(self) -> float:
        return median(self._times[OURS])

    def ratios(self) -> dict[str, float]:
        """Each other's time over ours in the same round, which cancels the machine's drift."""
        return {
            name: median(
                theirs / ours for theirs, ours in zip(times, self._times[OURS], strict=True)
            )
            for name, times in self._times.items()
            if name != OURS
        }


def ratios(timers: Timers) -> dict[str, float]:
    """`Rounds.ratios` of contenders that must give up their memory before the test's own race."""
    rounds = Rounds(timers)
    for _ in range(ROUNDS):
        rounds.run_others()
        rounds.run_ours()
    return rounds.ratios()


class Clock:
    """pytest-benchmark's timer. It moves by what a worker measured, without the trip there."""

    now = 0.0

    @classmethod
    def read(cls) -> float:
        return cls.now


def race(
    benchmark, timers: Timers, *, rounds: int = ROUNDS, earlier: Mapping[str, float] | None = None
) -> tuple[float, dict[str, float]]:
    """Our microseconds and the others', with those whose `ratios` were taken `earlier`."""
    record = Rounds(timers)

    def ours():
        Clock.now += record.run_ours()

    benchmark.pedantic(ours, setup=record.run_others, rounds=rounds)
    time = record.ours() * 1e6
    others = {name: time * ratio for name, ratio in {**(earlier or {}), **record.ratios()}.items()}
    benchmark.extra_info["others_us"] = others
    return time, others
