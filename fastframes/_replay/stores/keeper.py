"""What every store that keeps the newest steps does, whatever a step is."""

import functools
import io
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastframes._paths import Pathlike
from fastframes._replay import _core
from fastframes._replay.adding.growing import Growing
from fastframes._replay.formats import files, packets
from fastframes._replay.formats.damage import refusing
from fastframes._replay.reading.selection import codes_held
from fastframes._replay.schema.content import Content, State
from fastframes._replay.schema.options import Options, check_capacity, spill_folder
from fastframes._replay.schema.schema import FLAGS, Schema
from fastframes._replay.schema.slots import per_id
from fastframes._replay.stores.dataset import Holder, copy_of
from fastframes._support.arguments import random_state
from fastframes._support.process import process_identity


class Keeper(Growing, Holder):
    """Holds the newest `capacity` steps. A subclass says how they are added."""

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
        spill: Pathlike | None = None,
        threads: int | None = None,
        seed: int | None = None,
    ) -> None:
        options = Options(
            capacity, stack_size, stack_axis, dtypes, codec, n_step, gamma, max_bytes, threads
        )
        check_capacity(options.capacity)
        options.spill = spill_folder(spill)
        self._adopt(State(options, random_state(seed), seed is not None, None))

    def extend(self, other: Holder) -> NDArray[np.int64]:
        """Add all that `other` holds, with its streams, episodes and priorities.

        No frame is encoded again. The oldest transitions leave if room runs out. Frames stay in
        their chunks of up to 256 steps, so `max_bytes` should have room for many chunks.

        A chunk is freed only with its last step, so under `max_bytes` each stream may keep up to
        one chunk less than after single adds. For a cap below one chunk, use `episode` and
        `add_batch`. A step without a priority gets the largest seen. Streams keep their names, and
        an unfinished episode here is joined to its namesake's if their observations match.

        Args:
            other: A buffer or a `Dataset`.

        Returns:
            The ids that its transitions have here.

        Raises:
            ValueError: It has other shapes, keys or dtypes, or one chunk exceeds `max_bytes`.
        """
        if not isinstance(other, Holder):
            raise TypeError(
                f"other must be a buffer or a Dataset, but is {type(other).__name__}. add_batch "
                "takes arrays, and ingest takes a writer's packet"
            )
        if not other._content or not len(other):
            return np.empty(0, np.int64)
        theirs, source = other._content

        def take(schema: Schema, core: _core.Core) -> NDArray[np.int64]:
            table, order_of = theirs.table(), functools.partial(packets.order_of, schema)
            # Before for those who read here, and after for what `other` has got meanwhile.
            schema.learn(table.all_texts() if table else [])
            ids = core.extend(source, order_of, theirs.description)
            schema.learn(table.all_texts() if table else [])
            return ids

        infer = functools.partial(packets.schema_of, theirs.description, self._options.dtypes)
        with refusing("the other buffer"):
            return self._grow(infer, take)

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
        """Overwrite some fields of held transitions. Observations cannot be changed.

        Each field takes a value for each id, or one for all. A dict may give only some of its keys.

        Args:
            ids: The transitions. Ids that are not held are ignored, and of repeats the last wins.
            action: New actions.
            reward: New rewards.
            terminated: New flags. Setting one splits an episode. Clearing one joins the two sides
                if their observations match.
            truncated: New flags, with the same effect.
            extras: New extras.

        Raises:
            ValueError: A value does not fit its field's shape or dtype, or a reward is not finite.

        Example:
            >>> buffer.update([0, 1], reward=5)
            >>> buffer.get([0, 1, 2]).reward.tolist()
            [5.0, 5.0, 1.0]
        """
        wanted = self._whole_ids(ids)
        if self._content is None:
            return
        schema, core = self._content
        slots = *schema.columns, *FLAGS
        with schema.changing():
            self._prune_texts()
            values = *schema.flatten_columns(reward, action, extras, True), terminated, truncated
            rows = [
                None if value is None else per_id(slot, value, wanted.shape)
                for slot, value in zip(slots, values, strict=True)
            ]
            core.update(wanted, tuple(rows))

    @property
    def capacity(self) -> int:
        """The most transitions held. `load` can give a saved buffer another."""
        return self._options.capacity

    @property
    def nbytes(self) -> int:
        """The bytes that the content takes, which `max_bytes` limits.

        It leaves out output arrays kept for reuse, indexes of sequences, texts, the environment's
        own discounts, and the record of which packets have arrived.
        """
        return self._content.core.nbytes() if self._content else 0

    def clear(self) -> None:
        """Drop every transition. The types stay, and ids go on counting."""
        if self._content:
            self._content.core.clear()

    def __getstate__(self) -> tuple[bytes, dict[str, Any]]:
        file = io.BytesIO()
        files.write(file, self._state())
        ours = ("_options", "_seed", "_is_seeded", "_seeded_in", "_content")
        attributes = {k: v for k, v in vars(self).items() if k not in ours}
        if not self._is_seeded:
            attributes["_pickled_in"] = process_identity()
        return file.getvalue(), attributes

    def __setstate__(self, state: tuple[bytes, dict[str, Any]]) -> None:
        data, attributes = state
        self._adopt(files.read(io.BytesIO(data), "the pickled buffer"))
        vars(self).update(attributes)
        if vars(self).pop("_pickled_in", process_identity()) != process_identity():
            Keeper.seed(self, None)  # Spawned workers draw apart, as forked ones do.

    def _prune_texts(self) -> None:
        if self._content and (texts := self._content.schema.texts):
            texts.prune(len(self), functools.partial(codes_held, *self._content))

    def _state(self) -> State:
        if self._content and (texts := self._content.schema.texts):
            with texts:  # A file must not give away the texts of rows that have left.
                texts.keep_only(codes_held(*self._content))
        return State(self._options, self._seed, self._is_seeded, self._content)

    def _adopt(self, state: State) -> None:
        self._options, self._seed, self._is_seeded = state.options, state.seed, state.is_seeded
        self._seeded_in = process_identity()
        vars(self).pop("_content", None)
        if state.content:
            state.content.core.seed(None, state.is_seeded)
            self._content = state.content

    def _new_content(self, schema: Schema) -> Content:
        core = _core.Core(schema.plan(self._options), None, None)
        is_inherited = not self._is_seeded and self._seeded_in != process_identity()
        core.seed(random_state(None) if is_inherited else self._seed, self._is_seeded)
        return Content(schema, core)

    def _as_it_is_now(self) -> Holder:
        return copy_of(self) if self._content else self
