"""A read as one value, and the one call into the core that makes it."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastframes._replay import _core
from fastframes._replay.batch.batch import Batch
from fastframes._replay.reading.delivery import Delivery, Parcel
from fastframes._replay.reading.field_names import Names, OffsetLists
from fastframes._replay.reading.forms import TransformList
from fastframes._replay.reading.selection import Arrays, Selection, select
from fastframes._replay.schema.content import Content
from fastframes._replay.schema.texts import Table
from fastframes._support.interrupts import NO_PIPE, interruptible

BOUNDARIES = ("stop", "pad", "cross")
# From this many steps walked on, a read is long enough to watch for Ctrl-C.
LONG_WALK = 1 << 22

Ids = NDArray[np.int64]
Rows = int | Ids  # how many to draw, or which to read, by the ids that the core has


class Read(NamedTuple):
    """What to read of each row. All of it has been checked."""

    fields: Names = None
    offsets: OffsetLists = ()
    n_step: int = 1
    gamma: float = 1.0
    beta: float = 0.0
    length: int = 0  # of a sequence, or 0 for transitions
    boundary: int = 0  # a place in BOUNDARIES
    has_only_last_next_obs: bool = False
    transform: TransformList = None
    among: _core.Among | tuple[_core.Among | None, ...] | None = None  # a tuple for a mix

    def wanted(self, leaves_floats: bool) -> tuple[Any, ...]:
        """The values of a `Wanted`."""
        fields, offsets, _, _, _, length, _, is_last, transform, _ = self
        return fields, offsets, length > 0, is_last, transform, leaves_floats

    def over(self, n_step: int, gamma: float, beta: float) -> "Read":
        return tuple.__new__(Read, (*self[:2], n_step, gamma, beta, *self[5:]))

    def lead(self, rows: Rows) -> tuple[int, ...]:
        """The axes that every array of the batch starts with."""
        shape = (rows,) if isinstance(rows, int) else rows.shape
        return (*shape, self.length) if self.length else shape


def read_now(
    content: Content, read: Read, rows: Rows, names: Ids | None, out: Batch | None
) -> Batch:
    """`names` are a subset's ids, by those that its core has."""
    while True:
        selection = select(content.schema, read.wanted(False))
        given = None if out is None else selection.arrays_of(out)
        table = content.schema.table()
        if arrays := _call(content, read, selection, rows, given, None, None):
            if out is None and table is None and names is None:
                return selection.batch(arrays)
            return selection.finish(arrays, selection.translate(arrays, table, names), out)


def start_read(
    content: Content,
    read: Read,
    rows: Rows,
    names: Ids | None,
    delivery: Delivery,
    feed: _core.Feed,
    frozen: _core.Frozen | None,
    table: Table | None,
) -> Parcel:
    """Like `read_now`, but the frames are left to the feed's threads.

    With `frozen` it reads that copy of the content, and `table` must be from before that was made.
    """
    while True:
        selection = select(content.schema, read.wanted(delivery.makes_floats))
        parcel = delivery.parcel(selection, read.lead(rows))
        if pending := _call(content, read, selection, rows, parcel.out, feed, frozen):
            parcel.pending = pending
            parcel.texts = selection.translate(pending.arrays(), table, names)
            return parcel


def _call(
    content: Content,
    read: Read,
    selection: Selection,
    rows: Rows,
    out: Arrays | None,
    feed: _core.Feed | None,
    frozen: _core.Frozen | None,
) -> Any:
    """None if the selection has to be made again, with an array that marks open ends."""
    _, offsets, n_step, gamma, beta, length, ends, _, _, among = read
    if offsets:
        selection.require_horizon(n_step)
    arguments = rows, n_step, gamma, beta, length, ends, among, selection.native, out, feed, frozen
    count = rows if isinstance(rows, int) else rows.size
    if count * (n_step * (length or 1) + selection.reach) >= LONG_WALK:
        result = interruptible(partial(content.core.read, *arguments))
    else:
        result = content.core.read(*arguments, NO_PIPE)
    if result is None:
        content.schema.has_open_ends = True
    return result
