"""progress.csv: a row for each iteration of a run."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

from fastframes.harness._runs import spreadsheets

Row = dict[str, float]

_FILE = "progress.csv"
_COUNTERS = ("iterations", "steps", "episodes")


def write_history(run: Path, columns: Iterable[str], rows: Sequence[Row]) -> None:
    scratch = (run / _FILE).with_suffix(".partial")
    _write(scratch, "w", [columns, *(spreadsheets.cells(row, columns) for row in rows)])
    scratch.replace(run / _FILE)


def append_row(run: Path, columns: Iterable[str], row: Row) -> None:
    _write(run / _FILE, "a", [spreadsheets.cells(row, columns)])


def _write(file: Path, mode: str, rows: Iterable[Iterable[object]]) -> None:
    with open(file, mode, newline="", encoding="utf-8", errors="backslashreplace") as stream:
        spreadsheets.write_rows(stream, rows)


def read_history(run: Path, iterations: float) -> list[Row]:
    """The rows up to that iteration, in order. A spreadsheet may have saved the file."""
    file = run / _FILE
    if not file.exists():
        return []
    try:
        text = file.read_bytes().decode("utf-8-sig")
        reader = csv.reader(io.StringIO(text, ""), skipinitialspace=True)
        lines = [line for line in reader if "".join(line).strip()]
        names = [spreadsheets.unescaped(name.strip()) for name in (lines or [[]])[0]]
        if lines and not {"iterations", "steps"} <= set(names):
            raise ValueError(f"its first row, {names!r:.80}, lacks the column iterations or steps")
        if lines and len(lines[-1]) < len(names) and not text.endswith(("\n", "\r")):
            lines.pop()  # A crash cut it short.
        rows = [_row(names, line) for line in lines[1:]]
    except (ValueError, csv.Error) as error:
        raise ValueError(
            f"{file} cannot be read: {error}. Save it as training wrote it, in UTF-8 with commas "
            "between plain numbers, or move it away"
        ) from None
    return sorted((r for r in rows if r["iterations"] <= iterations), key=lambda r: r["iterations"])


def _row(names: list[str], line: list[str]) -> Row:
    if "".join(line[len(names) :]).strip():
        raise ValueError(f"the row that starts with {line[0]!r} has more cells than the first row")
    pairs = zip(names, map(str.strip, line), strict=False)
    row = {name: _number(name, text) for name, text in pairs if text}
    if "iterations" not in row:
        raise ValueError(f"the row {line} has nothing under iterations")
    return row


def _number(name: str, text: str) -> float:
    try:
        number = int(text) if text.isdigit() else float(text)
    except ValueError:
        raise ValueError(f"{text!r} in the column {name!r} is not a number") from None
    return int(number) if name in _COUNTERS and number % 1 == 0 else number
