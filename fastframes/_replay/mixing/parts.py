"""How the sources of a `Mix` fill one batch."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastframes._replay import _core
from fastframes._replay.reading.read import LONG_WALK, Ids, Read
from fastframes._replay.reading.selection import Arrays, Selection, Wanted
from fastframes._replay.schema.content import Content
from fastframes._replay.schema.texts import Table
from fastframes._support.interrupts import NO_PIPE, interruptible

_ADVICE = "Only the fields that are read must agree, so `fields` can leave it out"


class Part(NamedTuple):
    """One source, as the core takes it."""

    number: int  # its place in `sources`
    core: _core.Core
    selection: _core.Selection
    weight: float | None
    order: list[int | None] | None  # where the first part has each of its arrays, if elsewhere


class Parts:
    """The sources that have content, for one kind of read. It never changes."""

    def __init__(
        self,
        sources: Sequence[tuple[Content | None, Ids | None]],
        weights: Sequence[float] | None,
        wanted: Wanted,
        marks_open_ends: bool,
    ) -> None:
        """Each source is its content, and a subset's ids."""
        self._parts: list[Part] = []
        self._sources: list[tuple[int, Content, Selection, Ids | None]] = []
        for number, (content, names) in enumerate(sources):
            weight = None if weights is None else weights[number]
            if content is None:
                if weight:
                    raise ValueError(
                        f"sources[{number}] has a weight, but is empty: add to it first"
                    )
                continue
            try:
                own = Selection(content.schema, wanted, marks_open_ends, True)
            except ValueError as error:
                raise ValueError(f"sources[{number}]: {error}") from None
            order = self._order_of(number, own) if self._sources else None
            self._parts.append(Part(number, content.core, own.native, weight, order))
            self._sources.append((number, content, own, names))
        if not self._parts:
            raise ValueError("every source is empty: add to one first")
        self.selection = self._sources[0][2]
        self._native = tuple(self._parts)
        has_names = any(names is not None for *_, names in self._sources)
        self._translates = has_names or bool(self.selection.text_places)

    def call(
        self,
        mixer: _core.Mixer,
        read: Read,
        count: int,
        out: Arrays | None,
        feed: _core.Feed | None,
    ) -> Any:
        """None if the parts have to be made again, with an array that marks open ends."""
        if read.offsets:
            self.selection.require_horizon(read.n_step)
        given = read.among
        among = tuple([given[part.number] for part in self._parts]) if type(given) is tuple else ()
        arguments = self._native, count, *read[2:7], among, out, feed
        if count * (read.n_step * (read.length or 1) + self.selection.reach) >= LONG_WALK:
            return interruptible(partial(mixer.read, *arguments))
        return mixer.read(*arguments, NO_PIPE)

    def tables(self) -> list[Table | None]:
        """Take them before the read."""
        if not self._translates:
            return []
        return [content.schema.table() for _, content, *_ in self._sources]

    def translate(self, arrays: Arrays, tables: list[Table | None]) -> dict[int, Any]:
        """As `Selection.translate`, each row by its own source."""
        if not self._translates:
            return {}
        ids, source = arrays[self.selection.ids_place], arrays[-1]
        by_row = source.reshape(len(source), -1)[:, 0]
        texts = {
            place: np.empty(arrays[place].shape, object) for place in self.selection.text_places
        }
        for (number, *_, names), table in zip(self._sources, tables, strict=True):
            rows = by_row == number
            if names is not None and (own := ids[rows]).size:
                ids[rows] = np.where(own < 0, own, names[own])
            for place, array in texts.items():
                assert table is not None
                array[rows] = table.decode(arrays[place][rows])
        return texts

    def _order_of(self, number: int, own: Selection) -> list[int | None] | None:
        first_number, _, first, _ = self._sources[0]
        ours, theirs = own.described(), first.described()
        for label in theirs | ours:
            here, there = (each.get(label, (0, "missing"))[1] for each in (ours, theirs))
            if here != there:
                raise ValueError(
                    f"{label} is {there} in sources[{first_number}], but {here} in "
                    f"sources[{number}]. {_ADVICE}"
                )
        order: list[int | None] = [None] * own.array_count
        for label, (place, _) in ours.items():
            order[place] = theirs[label][0]
        is_same = own.array_count == first.array_count and ours == theirs
        return None if is_same else order
