"""What a run shows of itself: progress.csv, TensorBoard, the log and the progress bar."""

import csv
import logging
from pathlib import Path
from typing import Any

from torch.utils.tensorboard.writer import SummaryWriter
from tqdm import tqdm

from fastframes.harness._agent import Agent
from fastframes.harness._histograms import histograms
from fastframes.harness._logs import log

Row = dict[str, float]


def read_history(run: Path, iterations: float) -> list[Row]:
    """The first rows of a run's progress.csv. Later ones are from after the checkpoint."""
    file = run / "progress.csv"
    if not file.exists():
        return []
    with file.open(newline="", encoding="utf-8-sig") as stream:
        # A line without its end is one that a crash cut short.
        rows = csv.DictReader(line for line in stream if line.endswith("\n"))
        try:
            history = [{name: _number(text) for name, text in row.items() if text} for row in rows]
            return [row for row in history if row["iterations"] <= iterations]
        except (ValueError, KeyError, TypeError, AttributeError, csv.Error):
            raise ValueError(f"{file} is damaged at line {rows.line_num}: delete it") from None


def _number(text: str) -> float:
    return int(text) if text.isdigit() else float(text)


class Reporter:
    def __init__(
        self, run: Path, history: list[Row], steps: int, total: float | None, bar: bool
    ) -> None:
        self.history = history
        self._file = run / "progress.csv"
        self._columns: dict[str, None] = {}
        # TensorBoard hides what an earlier process wrote after the checkpoint.
        self._board: Any = SummaryWriter(
            str(run / "tensorboard"), purge_step=steps + 1, flush_secs=10
        )
        self._bar = tqdm(
            total=total,
            initial=steps,
            unit="step",
            unit_scale=True,
            mininterval=1,
            disable=not bar,
        )

    def add(self, row: Row) -> None:
        self.history.append(row)
        if row.keys() <= self._columns.keys():
            self._write(self._file, "a", [row])
        else:  # Returns, losses and info metrics appear only after some iterations.
            self._columns = dict.fromkeys(name for old in reversed(self.history) for name in old)
            scratch = self._file.with_suffix(".partial")
            self._write(scratch, "w", self.history)
            scratch.replace(self._file)
        steps = int(row["steps"])
        for name, value in row.items():
            if name != "steps":
                self._board.add_scalar(name, value, steps)
        log(logging.INFO, "iteration", **row)
        if "return_mean" in row:
            self._bar.set_postfix_str(f"return {row['return_mean']:.1f}", refresh=False)
        self._bar.update(min(steps, self._bar.total or steps) - self._bar.n)

    def _write(self, file: Path, mode: str, rows: list[Row]) -> None:
        with file.open(mode, newline="", encoding="utf-8") as stream:
            writer = csv.DictWriter(stream, self._columns)
            if mode == "w":
                writer.writeheader()
            writer.writerows(rows)

    def add_histograms(self, agent: Agent[Any, Any]) -> None:
        for name, tensor in histograms(agent).items():
            self._board.add_histogram(name, tensor.detach().cpu(), agent.steps)

    def close(self) -> None:
        self._bar.close()
        self._board.close()
