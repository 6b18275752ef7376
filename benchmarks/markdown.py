"""Markdown tables, and the marked blocks of the manual that hold them."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path


def table(lines: Sequence[Sequence[str]], *, padded: bool = False) -> str:
    """The first line is the header. Columns of numbers are set to the right.

    `padded` lines up every column but the last, so that the table reads in a terminal too.
    """
    header, *rows = ([cell.replace("|", r"\|") for cell in line] for line in lines)
    columns = list(zip(header, *rows, strict=True))
    widths = [max(3, *map(len, column)) if padded else 0 for column in columns[:-1]] + [0]
    rule = [
        ("--:" if _is_numeric(column[1:]) else "---").rjust(width, "-")
        for column, width in zip(columns, widths, strict=True)
    ]
    return "\n".join(
        f"| {' | '.join(map(str.ljust, line, widths))} |" for line in [header, rule, *rows]
    )


def _is_numeric(cells: Sequence[str]) -> bool:
    return any(cells) and all(re.match(r"-?\d", cell) for cell in cells if cell)


def fill(page: Path, blocks: Mapping[str, str]) -> None:
    """Replace what stands between each `<!-- name -->` of the page and its `<!-- end -->`."""
    text = re.sub(
        r"<!-- ([\w ]+) -->\n.*?<!-- end -->",
        lambda found: f"<!-- {found[1]} -->\n\n{blocks[found[1]]}\n\n<!-- end -->",
        page.read_text("utf-8"),
        flags=re.DOTALL,
    )
    page.write_text(text, "utf-8")
