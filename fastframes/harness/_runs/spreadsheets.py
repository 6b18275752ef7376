"""CSV in which a spreadsheet finds no formula, whatever the users' text is."""

import csv
from collections.abc import Iterable, Mapping
from typing import IO, Any


def write_rows(stream: IO[str], rows: Iterable[Iterable[Any]]) -> None:
    # With all text quoted, a spreadsheet that splits at semicolons finds no formula inside either.
    writer = csv.writer(stream, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(map(_escaped, row) for row in rows)


def cells(row: Mapping[str, Any], columns: Iterable[str]) -> list[Any]:
    return [row.get(name) for name in columns]


def unescaped(text: str) -> str:
    return text[1:] if text.startswith("'") and _needs_escape(text[1:]) else text


def _escaped(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _needs_escape(value) else value


def _needs_escape(text: str) -> bool:
    return text.startswith(tuple("=+-@")) or text[:1].isspace()
