"""Figures as people read them."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from fastframes._convert.errors import printable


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


def describe_storage(field: Mapping[str, Any]) -> str:
    """What the codec chose for an observation's entry of `stats()["fields"]`."""
    frames = max(field["frames"], 1)
    kinds = sorted(field["records"].items(), key=lambda item: -item[1])
    text = ", ".join(f"{_share(count / frames)} {kind}s" for kind, count in kinds)
    if field["narrowed"]:
        text += f"; {_share(field['narrowed'] / frames)} as one byte a float"
    if field["video_planes"]:
        text += f"; {_share(field['video_planes'] / frames)} as a video's planes"
    return f"{text} (codec {field['codec']})".lstrip()


def field_rows(fields: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for name, field in fields.items():
        yield name, describe_field(field)
        if "records" in field:
            yield "  stored as", describe_storage(field)


def _share(fraction: float) -> str:
    return "<1%" if fraction < 0.005 else ">99%" if 0.995 <= fraction < 1 else f"{fraction:.0%}"


def print_rows(rows: Iterable[tuple[str, str]]) -> None:
    """Print two columns. Names come from files, so control characters are spelled out."""
    shown = [(printable(name), printable(value)) for name, value in rows]
    width = max(len(name) for name, _ in shown)
    for name, value in shown:
        print(f"{name:<{width}}  {value}")
