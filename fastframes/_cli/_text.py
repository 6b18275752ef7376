"""Figures as people read them."""

from collections.abc import Iterable, Mapping
from typing import Any


def size(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.1f} TB"


def describe_field(field: Mapping[str, Any]) -> str:
    """One entry of `stats()["fields"]`."""
    text = f"{field['dtype']} {tuple(field['shape'])}"
    if (field.get("stack_size") or 1) > 1:
        text += f", a stack of {field['stack_size']} on axis {field['stack_axis']}"
    return text


def print_rows(rows: Iterable[tuple[str, str]]) -> None:
    """Print two columns. Names come from files, so control characters are spelled out."""
    printable = [(_printable(name), _printable(value)) for name, value in rows]
    width = max(len(name) for name, _ in printable)
    for name, value in printable:
        print(f"{name:<{width}}  {value}")


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
