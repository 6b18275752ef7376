"""Decoding, at a learner, the batches that `shards.sample_compressed` draws elsewhere."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastframes._replay import _core
from fastframes._replay.batch.batch import Batch
from fastframes._replay.formats import packets
from fastframes._replay.formats.damage import refusing
from fastframes._replay.reading.delivery import Delivery, Parcel
from fastframes._replay.reading.selection import Selection, Wanted, select
from fastframes._replay.schema.content import Content
from fastframes._replay.schema.options import Options
from fastframes._replay.schema.texts import Table, code_of
from fastframes._support.arguments import id_array


def _table_of(content: Content, parts: Sequence[bytes | memoryview]) -> Table | None:
    if not content.schema.texts:
        return None
    texts = (text for part in parts for text in packets.texts_in(_core.batch_fields(part)))
    return Table({code_of(text): text for text in texts})


class BatchDecoder:
    """Joins compressed batches into one `Batch`, in recycled memory. It is thread safe.

    The first batch that decodes fixes shapes, keys and dtypes.
    """

    def __init__(self, threads: int | None = None) -> None:
        self._options = Options.without_buffer(threads=threads)
        self._content: Content | None = None

    def decode(
        self,
        parts: Sequence[Any],
        out: Batch | None = None,
        rows: ArrayLike | None = None,
        wanted: Wanted | None = None,
        window_seed: int = 0,
    ) -> tuple[Batch, NDArray[np.float64]]:
        """The rows of all parts in order, and each row's `priority ** alpha`.

        The batch has the ids that the rows had where they were drawn, and weights of 1. `rows`, a
        permutation, says where each row goes instead.
        """
        with refusing("the compressed batch"):
            given, content = self._open(parts)
        selection = select(content.schema, wanted or Wanted())
        into = None if out is None else selection.arrays_of(out)
        with refusing("the compressed batch"):
            arrays, masses = self._decode(given, content, rows, selection, window_seed, into, None)
            texts = selection.translate(arrays, _table_of(content, given), None)
        return selection.finish(arrays, texts, out), masses

    def start(
        self,
        parts: Sequence[Any],
        rows: NDArray[np.int64],
        wanted: Wanted,
        window_seed: int,
        delivery: Delivery,
        feed: _core.Feed,
    ) -> tuple[Parcel, NDArray[np.float64]]:
        """Like `decode`, but the frames are left to the feed's threads."""
        with refusing("the compressed batch"):
            given, content = self._open(parts)
        parcel = delivery.parcel(select(content.schema, wanted), rows.shape)
        with refusing("the compressed batch"):
            arguments = given, content, rows, parcel.selection, window_seed, parcel.out, feed
            parcel.pending, masses = self._decode(*arguments)
            table = _table_of(content, given)
        parcel.texts = parcel.selection.translate(parcel.pending.arrays(), table, None)
        return parcel, masses

    def _open(self, parts: Sequence[Any]) -> tuple[tuple[bytes | memoryview, ...], Content]:
        given = tuple(packets.as_buffer("each part", part) for part in parts)
        if not given:
            raise ValueError("parts must have at least one compressed batch, but is empty")
        return given, self._content or self._content_for(given[0])

    def _decode(
        self,
        given: tuple[bytes | memoryview, ...],
        content: Content,
        rows: ArrayLike | None,
        selection: Selection,
        window_seed: int,
        out: Any,
        feed: _core.Feed | None,
    ) -> tuple[Any, NDArray[np.float64]]:
        places = None if rows is None else id_array(rows)
        order_of = functools.partial(packets.order_of, content.schema)
        result = content.core.decode(
            given, order_of, places, selection.native, window_seed, out, feed
        )
        self._content = self._content or content
        return result

    def _content_for(self, part: bytes | memoryview) -> Content:
        schema = packets.schema_of(_core.batch_fields(part))
        return Content(schema, _core.Core(schema.plan(self._options), None, None))
