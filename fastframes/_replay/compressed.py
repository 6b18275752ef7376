"""Decoding, at a learner, the batches that `ReplayBuffer._sample_compressed` draws elsewhere."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastframes._replay import _core, packets
from fastframes._replay.arguments import id_array
from fastframes._replay.batch import Batch
from fastframes._replay.damage import refusing
from fastframes._replay.files import Content
from fastframes._replay.options import Options
from fastframes._replay.selection import Fields, select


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
        fields: Fields = None,
    ) -> tuple[Batch, NDArray[np.float64]]:
        """The rows of all parts in order, and each row's `priority ** alpha`.

        The batch has the ids that the rows had where they were drawn, and weights of 1. `rows`, a
        permutation, says where each row goes instead.
        """
        given = tuple(packets.as_buffer("each part", part) for part in parts)
        if not given:
            raise ValueError("parts must have at least one compressed batch, but is empty")
        places = None if rows is None else id_array(rows)
        with refusing("the compressed batch"):
            schema, core = content = self._content or self._content_for(given[0])
            order_of = functools.partial(packets.order_of, schema)
            selection = select(schema, fields, None)
            into = None if out is None else selection.arrays_of(out)
            arrays, masses = core.decode(given, order_of, places, selection.native, into, None)
        self._content = self._content or content
        return out or selection.batch(arrays), masses

    def _content_for(self, part: bytes | memoryview) -> Content:
        schema = packets.schema_of(_core.batch_fields(part))
        return Content(schema, _core.Core(schema.plan(self._options), None, 0))
