"""Progress on standard error: a bar on a terminal, and elsewhere a plain line now and then."""

import sys
import time

from tqdm import tqdm

_LINE_SECONDS = 30


class Meter:
    def __init__(self, unit: str, total: float | None, shown: bool, done: int = 0) -> None:
        self._unit, self._total = unit, total
        self._started = self._printed = time.monotonic()
        scaled = unit == "step"
        self._bar = tqdm(
            total=total,
            initial=done,
            unit=unit,
            unit_scale=scaled,
            mininterval=1 if scaled else 0.1,
            disable=None if shown else True,  # None leaves it to whether there is a terminal.
        )
        self._plain, self._line = shown and self._bar.disable, ""

    def show(self, done: int, mean_return: float | None = None) -> None:
        note = "" if mean_return is None else f"return {mean_return:.1f}"
        if not self._bar.disable:
            self._bar.set_postfix_str(note, refresh=False)
            self._bar.update(min(done, self._total or done) - self._bar.n)
        elif self._plain:
            now, of = time.monotonic(), f" of {self._total:,.0f}" if self._total else ""
            parts = f"{done:,}{of} {self._unit}s", f"{now - self._started:.0f} s", note
            self._line = ", ".join(filter(None, parts))
            if now - self._printed >= _LINE_SECONDS:
                self._print()

    def _print(self) -> None:
        print(self._line, file=sys.stderr, flush=True)
        self._line, self._printed = "", time.monotonic()

    def close(self) -> None:
        self._bar.close()
        if self._line:
            self._print()
