"""`TransitionWriter`, which makes packets."""

import functools
import json
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastframes._replay import _core
from fastframes._replay.adding.addable import Addable
from fastframes._replay.formats import packets
from fastframes._replay.formats.damage import refusing
from fastframes._replay.schema.options import Options
from fastframes._replay.schema.schema import Schema
from fastframes._replay.schema.slots import numeric_array
from fastframes._replay.schema.texts import note_of
from fastframes._support.arguments import random_state
from fastframes._support.process import process_identity


class _Content(NamedTuple):
    schema: Schema
    core: _core.WriterCore


class TransitionWriter(Addable):
    """Compresses transitions where they are played, for `ReplayBuffer.ingest` somewhere else.

    It takes steps as a buffer does, and `len(writer)` counts those that wait for a flush. The id of
    a step is its place in the next packet.

    A buffer tells writers and their streams apart by a random identity, which is new after a fork,
    a copy or unpickling. Threads may share a writer. An empty one flushes a packet that adds
    nothing.

    Args:
        stack_size, stack_axis, dtypes, codec: As for a `ReplayBuffer`.

    Raises:
        TypeError: An argument has the wrong type.
        ValueError: An argument is out of range.

    Example:
        >>> from fastframes import ReplayBuffer, TransitionWriter
        >>> writer, buffer = TransitionWriter(), ReplayBuffer(1000)
        >>> ids = writer.add_episode([5, 6, 7], [0, 1], [1, 1], terminated=True)
        >>> buffer.ingest(writer.flush()).tolist()
        [0, 1]
    """

    __module__ = "fastframes"

    _content: _Content | None = None

    def __init__(
        self,
        *,
        stack_size: Any = None,
        stack_axis: Any = None,
        dtypes: Any = None,
        codec: Any = "delta",
    ) -> None:
        self._start(Options.without_buffer(stack_size, stack_axis, dtypes, codec))

    def flush(self, priorities: ArrayLike | None = None) -> bytes:
        """Give up the steps that were added since the last flush.

        A packet repeats the first stack of each stream, so flush after about 100 steps of each.

        Args:
            priorities: A new priority for each of those steps, in the order of their ids.

        Returns:
            A packet that decodes alone. Any queue, socket or file can carry it.

        Raises:
            ValueError: The priorities are too few or too many, negative or not finite.
        """
        if priorities is not None:
            values = numeric_array("priorities", priorities).astype(np.float64).ravel()
            if self._content:
                self._content.core.prioritize(values)
            elif values.size:
                raise ValueError(f"priorities has {values.size} values, but the writer has 0 steps")
        return self._packet(flush=True)

    def __len__(self) -> int:
        return len(range(*self._content.core.id_range())) if self._content else 0

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {len(self):,} transitions to flush>"

    def __getstate__(self) -> tuple[str, bytes, dict[str, Any]]:
        ours = ("_options", "_identity", "_content")
        attributes = {k: v for k, v in vars(self).items() if k not in ours}
        return json.dumps(self._options.to_json()), self._packet(flush=False), attributes

    def __setstate__(self, state: tuple[str, bytes, dict[str, Any]]) -> None:
        options, packet, attributes = state
        with refusing("the pickled writer"):
            *_, fields = _core.packet_header(packet)
            self._start(Options.from_json(json.loads(options)))
            if fields != b"null":
                schema, core = content = self._new_content(
                    packets.schema_of(fields, self._options.dtypes)
                )
                core.restore(packet, functools.partial(packets.order_of, schema))
                schema.learn(packets.texts_in(fields))
                self._content = content
        vars(self).update(attributes)

    def _start(self, options: Options) -> None:
        self._options, self._identity = options, random_state(None)
        vars(self).pop("_content", None)

    def _new_content(self, schema: Schema) -> _Content:
        return _Content(schema, _core.WriterCore(schema.plan(self._options), schema.description))

    def _packet(self, flush: bool) -> bytes:
        identity, content = self._identity ^ process_identity(), self._content
        if not content:
            return _core.empty_packet(identity)
        with content.schema.changing():
            packet = content.core.packet(identity, flush, note_of(content.schema.table()))
            if flush and content.schema.texts:
                content.schema.texts.keep_only([])
        return packet
