"""What `inspect` does with files that are damaged."""

import json

from fastframes._cli._text import print_rows
from fastframes._replay.stores.salvage import Hurt, salvage


def report(paths: list[str], save_to: str | None, as_json: bool) -> int:
    """Print which episodes are hurt, and perhaps save the rest. Returns how many things are."""
    rest, hurt = salvage(paths)
    whole = len(rest.episodes())
    if save_to is not None:
        if not whole:
            raise ValueError(
                f"no episode is left to save: {hurt[0].cause if hurt else 'none was there'}"
            )
        rest.save(save_to)
    if as_json:
        listed = [
            each._asdict() | {"episodes": _bounds(each.episodes), "ids": _bounds(each.ids)}
            for each in hurt
        ]
        print(json.dumps({"hurt": listed, "whole_episodes": whole, "saved": save_to}))
        return len(hurt)
    rows = [("hurt", _describe(each, names_file=len(paths) > 1)) for each in hurt]
    rows.append(("whole", f"{whole:,} episodes of {len(rest):,} steps in all"))
    print_rows([*rows, ("wrote", save_to)] if save_to else rows)
    return len(hurt)


def _bounds(numbers: range | None) -> list[int] | None:
    return None if numbers is None else [numbers.start, numbers.stop]


def _describe(hurt: Hurt, names_file: bool) -> str:
    where = f"{hurt.path}: " * names_file
    if hurt.episodes is None or hurt.ids is None:
        return where + hurt.cause
    first, count = hurt.episodes.start, len(hurt.episodes)
    which = {0: "part of an earlier episode", 1: f"episode {first}"}.get(
        count, f"episodes {first} to {first + count - 1}"
    )
    return f"{where}{which}, ids {hurt.ids.start} to {hurt.ids.stop - 1}: {hurt.cause}"
