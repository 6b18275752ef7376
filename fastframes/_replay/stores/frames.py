"""`FrameStore`, on which `StepBuffer` and the drop-ins for other libraries keep their images."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastframes._paths import Pathlike
from fastframes._replay import _core
from fastframes._replay.adding.growing import add_rows
from fastframes._replay.batch.batch import Batch
from fastframes._replay.formats import files
from fastframes._replay.reading.arguments import read_of_sequences
from fastframes._replay.reading.field_names import Fields
from fastframes._replay.reading.forms import Transforms
from fastframes._replay.reading.read import read_now
from fastframes._replay.schema.options import Options, spill_folder
from fastframes._replay.schema.schema import Schema
from fastframes._replay.stores.buffer import ReplayBuffer
from fastframes._replay.stores.keeper import Keeper


class FrameStore(Keeper):
    """Frames by stream, with no rewards and no ends. Each step has an id, and a tree of frames.

    A frame goes on from the last of its stream, unless its step gives the one `before` it. Reads
    have a step's frames as `next_obs`, those before as `obs`, and its `columns` as `extras`. It is
    saved and pickled as a `ReplayBuffer` is.
    """

    @classmethod
    def of(cls, keeper: Keeper) -> "FrameStore":
        """The same content as a store of frames, as for what a pickle gives back."""
        store = cls.__new__(cls)
        store.__dict__ = keeper.__dict__
        if store._content:
            store._content.core.trust_adds()
        return store

    @classmethod
    def load(
        cls,
        source: Pathlike | io.BytesIO,
        *,
        spill: Pathlike | None = None,
        threads: int | None = None,
    ) -> "FrameStore":
        """From a path, or from what `to_bytes` gave."""
        changes: dict[str, Any] = {"spill": spill_folder(spill)}
        changes |= {"threads": threads} if threads else {}
        store = cls.__new__(cls)
        if isinstance(source, io.BytesIO):
            store._adopt(files.read(source, "the saved frames", **changes))
        else:
            store._adopt(files.load(source, **changes))
        return store

    def to_bytes(self) -> bytes:
        return self.__getstate__()[0]

    def __reduce__(self) -> Any:
        return ReplayBuffer, (1,), self.__getstate__()

    @property
    def schema(self) -> Schema | None:
        return self._content.schema if self._content else None

    @property
    def options(self) -> Options:
        """They may be replaced until the first add."""
        return self._options

    @options.setter
    def options(self, options: Options) -> None:
        self._options = options

    def add(
        self, before: Sequence[Any], frames: Sequence[Any], columns: list[Any], stream: int
    ) -> int:
        """Add one step to a store that has its schema. The values are the leaves of its trees."""
        schema, core = self._content or self._holding()
        if schema.action is not None:
            columns = [stream, *columns]
        values = [schema.no_reward, *columns]
        if not schema.is_coded:
            return core.add((*before, *frames, *values, False, None, stream, None, None))
        with schema.changing():
            self._prune_texts()
            slots = [*schema.observations, *schema.next_observations]
            images = schema.coded(slots, [*before, *frames], True)
            values = schema.coded(schema.columns, values)
            return core.add((*images, *values, False, None, stream, None, None))

    def add_batch(
        self,
        frames: Any,
        streams: NDArray[np.int64],
        *,
        before: Any = None,
        columns: Any = None,
        mask: ArrayLike | None = None,
    ) -> NDArray[np.int64]:
        """Add a step for each row. `before` may have just some of the keys of `frames`.

        A store with `columns` also keeps each step's stream, which reads give as `action`.
        """
        action = None if columns is None else streams

        def add(schema: Schema, core: _core.Core) -> NDArray[np.int64]:
            reward = np.zeros((len(streams), *schema.reward.shape), np.float32)
            values = schema.flatten(before, frames, reward, action, columns, partial_obs=True)
            return add_rows(schema, core, (*values, False, None, streams, None, None), mask)

        nothing = np.empty((len(streams), 0))
        return self._grow(lambda: self._infer(frames, nothing, action, columns, True), add)

    def get_sequences(
        self, starts: ArrayLike, length: int, *, fields: Fields, transform: Transforms
    ) -> Batch:
        """Those that run from these ids along their streams."""
        read = read_of_sequences(self, length, "cross", True, 1, 1.0, 0.0, fields, transform)
        ids = self._whole_ids(starts)
        return read_now(self._holding(ids), read, ids, None, None)

    def compacted(self, ids: NDArray[np.int64]) -> "FrameStore":
        """A store that evicts nothing, with only these steps. Their ids count up from 0 there."""
        fresh = FrameStore(_core.MAX_HELD, spill=self._options.spill, threads=self._options.threads)
        fresh.extend(self.subset(ids))
        return fresh
