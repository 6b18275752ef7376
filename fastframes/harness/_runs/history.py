"""progress.csv: a row for each iteration of a run."""

import csv
from pathlib import Path

Row = dict[str, float]


def read_history(run: Path, iterations: float) -> list[Row]:
    """The first rows. Later ones are from after the checkpoint."""
    file = run / "progress.csv"
    if not file.exists():
        return []
    with file.open(newline="", encoding="utf-8-sig") as stream:  # A spreadsheet may have saved it.
        # A line without its end is one that a crash cut short.
        rows = csv.DictReader(line for line in stream if line.endswith("\n"))
        try:
            history = [{name: _number(text) for name, text in row.items() if text} for row in rows]
            return [row for row in history if row["iterations"] <= iterations]
        except (ValueError, KeyError, TypeError, AttributeError, csv.Error):
            raise ValueError(f"{file} is damaged at line {rows.line_num}: delete it") from None


def _number(text: str) -> float:
    return int(text) if text.isdigit() else float(text)
