"""`ReplayBuffer`. docs/reference/replay-buffer.md has the full rules."""

import functools
import io
import os
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastframes._replay import _core, files, packets, trees
from fastframes._replay.adding import Adding
from fastframes._replay.arguments import INT64_MAX, choice, id_array, integer, random_state, real
from fastframes._replay.atomic import replacing
from fastframes._replay.batch import Batch
from fastframes._replay.damage import refusing
from fastframes._replay.files import Content, State
from fastframes._replay.options import Options
from fastframes._replay.schema import FLAGS, Schema
from fastframes._replay.slots import per_id
from fastframes._replay.stats import collect_stats

_BOUNDARIES = ("stop", "pad", "cross")
_OBS, _NEXT_OBS, _STEPS, _IS_FIRST = 1, 2, 4, 16  # `Part` of csrc/bindings/results.hpp


class ReplayBuffer(Adding):
    """The newest `capacity` transitions, exactly, with shared and compressed frames.

    The first add fixes shapes, keys and dtypes. Inputs are copied, each call is atomic, and a
    refused call changes nothing.
    """

    __module__ = "fastframes"

    _content: Content | None = None

    def __init__(
        self,
        capacity: int,
        *,
        stack_size: Any = None,
        stack_axis: Any = None,
        dtypes: Any = None,
        codec: Any = "delta",
        n_step: int = 1,
        gamma: float = 0.99,
        max_bytes: int | None = None,
        threads: int | None = None,
        seed: int | None = None,
    ) -> None:
        options = Options(
            capacity, stack_size, stack_axis, dtypes, codec, n_step, gamma, max_bytes, threads
        )
        self._adopt(State(options, random_state(seed), None))

    def ingest(self, packet: bytes | bytearray | memoryview) -> NDArray[np.int64]:
        """Add the steps of a `TransitionWriter`'s packet, and return their ids.

        A packet that was taken before adds nothing, and a damaged one raises `ValueError`.
        """
        data = packets.as_bytes("packet", packet)

        def take(schema: Schema, core: _core.Core) -> NDArray[np.int64]:
            return core.ingest(data, functools.partial(packets.order_of, schema))

        with refusing("the packet"):
            if self._content is not None:
                return take(*self._content)
            _, _, steps, fields = _core.packet_header(data)
            if steps == 0:
                return np.empty(0, np.int64)
            return self._begin(packets.schema_of(fields, self._options.dtypes), take)

    def sample(
        self,
        batch_size: int,
        *,
        n_step: int | None = None,
        gamma: float | None = None,
        out: Batch | None = None,
    ) -> Batch:
        """Draw transitions uniformly, with replacement."""
        return self._sample(batch_size, n_step, gamma, 0.0, out)

    def sample_sequences(
        self,
        batch_size: int,
        length: int,
        *,
        boundary: str = "stop",
        next_obs: bool = True,
        out: Batch | None = None,
    ) -> Batch:
        """Draw runs of single steps, with fields shaped `(batch_size, length, ...)`.

        At an episode's end, "stop" stays inside it, "pad" fills with zeros and `mask` false, and
        "cross" goes on along the stream with `is_first` true.
        """
        return self._sample_sequences(batch_size, length, boundary, next_obs, 0.0, out)

    def get(
        self,
        ids: ArrayLike,
        *,
        n_step: int | None = None,
        gamma: float | None = None,
        out: Batch | None = None,
    ) -> Batch:
        """The transitions with these ids. One that is not held raises `KeyError`."""
        wanted, horizon = id_array(ids), self._horizon(n_step, gamma)
        schema, core = self._holding(wanted)
        arrays = core.get(wanted, *horizon, _OBS | _NEXT_OBS | _STEPS, schema.flatten_batch(out))
        return out or schema.batch(arrays)

    def update(
        self,
        ids: ArrayLike,
        *,
        action: Any = None,
        reward: ArrayLike | None = None,
        terminated: ArrayLike | None = None,
        truncated: ArrayLike | None = None,
        extras: Any = None,
    ) -> None:
        """Overwrite fields, with a value per id or one for all. Ids not held are ignored."""
        wanted = id_array(ids)
        if self._content is None:
            return
        schema, core = self._content
        slots = *schema.columns, *FLAGS
        values = *schema.flatten_columns(reward, action, extras, True), terminated, truncated
        rows = [
            None if value is None else per_id(slot, value, wanted.shape)
            for slot, value in zip(slots, values, strict=True)
        ]
        core.update(wanted, tuple(rows))

    def episode_ids(self, id: int) -> NDArray[np.int64]:
        """The ids, in order, of the held steps of the episode that `id` is in."""
        wanted = id_array(integer("id", id, -INT64_MAX))
        return self._holding(wanted).core.episode_ids(int(wanted))

    @property
    def ids(self) -> range:
        """The ids held. They count up from 0 and are never reused."""
        return range(*self._content.core.id_range()) if self._content else range(0)

    @property
    def capacity(self) -> int:
        return self._options.capacity

    @property
    def nbytes(self) -> int:
        """The bytes that the content takes, which `max_bytes` limits."""
        return self._content.core.nbytes() if self._content else 0

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return (
            f"<{type(self).__name__}: {len(self):,} of {self.capacity:,} transitions, "
            f"{self.nbytes:,} bytes>"
        )

    def stats(self) -> dict[str, Any]:
        """What the buffer holds, the layouts that it found, and where the bytes are."""
        return collect_stats(self._options, self._content)

    def seed(self, n: int | None) -> None:
        """Restart the random draws, as `seed=n` starts them."""
        self._seed = random_state(n)
        if self._content:
            self._content.core.seed(self._seed)

    def clear(self) -> None:
        """Drop every transition. The types stay, and ids go on counting."""
        if self._content:
            self._content.core.clear()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file. If that fails, an earlier file at `path` stays whole."""
        with replacing(path) as file:
            files.write(file, State(self._options, self._seed, self._content))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "ReplayBuffer":
        """Read a saved buffer, of the class that was saved. It goes on as that one would have."""
        from fastframes._replay.prioritized import PrioritizedReplayBuffer

        with open(os.fspath(path), "rb") as file:
            state = files.read(file, f"the file {os.fsdecode(path)!r}")
        prioritized = state.options.alpha is not None
        if issubclass(cls, PrioritizedReplayBuffer) != prioritized:
            cls = PrioritizedReplayBuffer if prioritized else ReplayBuffer
        buffer = cls.__new__(cls)
        buffer._adopt(state)
        return buffer

    def __getstate__(self) -> tuple[bytes, dict[str, Any]]:
        file = io.BytesIO()
        files.write(file, State(self._options, self._seed, self._content))
        ours = ("_options", "_seed", "_content")
        return file.getvalue(), {k: v for k, v in vars(self).items() if k not in ours}

    def __setstate__(self, state: tuple[bytes, dict[str, Any]]) -> None:
        data, attributes = state
        self._adopt(files.read(io.BytesIO(data), "the pickled buffer"))
        vars(self).update(attributes)

    def _observations(self, ids: ArrayLike, next_obs: bool = False) -> Any:
        """Only `obs`, or only `next_obs`, of these ids."""
        wanted = id_array(ids)
        schema, core = self._holding(wanted)
        arrays = core.get(wanted, 1, 1.0, _NEXT_OBS if next_obs else _OBS, None)
        return trees.unflatten(schema.obs, iter(arrays[len(schema.observations) * next_obs :]))

    def _follows(self, ids: ArrayLike) -> NDArray[np.bool_]:
        """Whether each step follows the one before it in its stream."""
        wanted = id_array(ids)
        return np.asarray(~self._holding(wanted).core.get(wanted, 1, 1.0, _IS_FIRST, None)[-2])

    def _mass(self) -> float:
        """The sum of `priority ** alpha` over all transitions, or their number if uniform."""
        return self._content.core.mass() if self._content else 0.0

    def _sample_compressed(
        self, count: int, n_step: int | None = None, gamma: float | None = None
    ) -> NDArray[np.uint8]:
        """Draw as `sample` does, and leave the decoding to a `BatchDecoder`."""
        count, horizon = integer("batch_size", count), self._horizon(n_step, gamma)
        schema, core = self._holding()
        return core.sample_compressed(count, *horizon, schema.description)

    def _adopt(self, state: State) -> None:
        self._options, self._seed = state.options, state.seed
        vars(self).pop("_content", None)
        if state.content:
            self._content = state.content

    def _new_content(self, schema: Schema) -> Content:
        return Content(schema, _core.Core(schema.plan(self._options), self._seed, None))

    def _holding(self, ids: NDArray[np.int64] | None = None) -> Content:
        if self._content is not None:
            return self._content
        if ids is not None and ids.size:
            raise KeyError(f"id {ids.flat[0]} is not in the buffer, which is empty")
        raise ValueError("the buffer is empty: add to it first")

    def _require_priorities(self, name: str) -> None:
        if self._options.alpha is None:
            raise ValueError(f"{name} is given, but only a PrioritizedReplayBuffer has priorities")

    def _horizon(self, n_step: int | None, gamma: float | None) -> tuple[int, float]:
        return (
            self._options.n_step if n_step is None else integer("n_step", n_step),
            self._options.gamma if gamma is None else real("gamma", gamma, 1),
        )

    def _sample(
        self, count: int, n_step: int | None, gamma: float | None, beta: float, out: Batch | None
    ) -> Batch:
        count, horizon = integer("batch_size", count), self._horizon(n_step, gamma)
        schema, core = self._holding()
        arrays = core.sample(count, *horizon, beta, schema.flatten_batch(out))
        return out or schema.batch(arrays)

    def _sample_sequences(
        self, count: int, length: int, boundary: str, next_obs: bool, beta: float, out: Batch | None
    ) -> Batch:
        shape = integer("batch_size", count), integer("length", length)
        mode, next_obs = choice("boundary", boundary, _BOUNDARIES), bool(next_obs)
        schema, core = self._holding()
        given = schema.flatten_batch(out, next_obs)
        arrays = core.sample_sequences(*shape, mode, next_obs, self._options.gamma, beta, given)
        return out or schema.batch(arrays)
