"""`ReplayBuffer`: its options, its changes and its file. Its bases add and read."""

import functools
import io
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastframes._paths import Pathlike, expanded
from fastframes._replay import _core, files, packets
from fastframes._replay.adding import Adding
from fastframes._replay.arguments import amount, integer, random_state
from fastframes._replay.damage import refusing
from fastframes._replay.dataset import Dataset, copy_of, subset_of
from fastframes._replay.files import Content, State
from fastframes._replay.horizon import HorizonAttributes
from fastframes._replay.options import Options, check_capacity, spill_folder
from fastframes._replay.process import process_identity
from fastframes._replay.schema import FLAGS, Schema
from fastframes._replay.selection import codes_held
from fastframes._replay.slots import per_id
from fastframes._replay.splitting import Ids, Splitting
from fastframes._replay.stats import collect_stats
from fastframes._replay.texts import note_of

# The class that a file is loaded as, by whether it has priorities. Each adds itself.
CLASSES: dict[bool, type["ReplayBuffer"]] = {}


class ReplayBuffer(Adding, Splitting, HorizonAttributes):
    """Holds the newest `capacity` transitions, and gives them back byte for byte.

    It stores each frame of a stacked observation once, and compresses it. The first add fixes the
    shapes, keys and dtypes. Inputs are copied, any thread may call any method, and a call that is
    refused changes nothing.

    Args:
        capacity: The most transitions to hold, such as `1e6`. Memory follows the content, and not
            this number. It can be up to 4 billion.
        stack_size: A hint of how many frames an observation has: an int, or a dict or tuple like
            `obs`. By default the buffer finds that out, and 1 turns the search off.
        stack_axis: A hint of the axis along which they are stacked, in the same form.
        dtypes: A dict with any of the keys "obs", "action" and "extras", which fixes their dtypes
            ahead of the first add.
        codec: "delta" compresses each frame in the way that suits it, "lz4" compresses each
            alone, and "none" only shares them. A dict or tuple like `obs` gives each array its own.
        n_step: How many steps a return sums, unless a read says otherwise.
        gamma: The discount factor, from 0 to 1, unless a read says otherwise.
        max_bytes: Also drop the oldest transitions while `nbytes` is over this.
        spill: A folder in which to keep the frames on disk. It is made if it is missing.
        threads: The most threads to encode and decode with. By default there is one for each CPU
            that the process may use. With 1, only `batches` starts a thread.
        seed: A non-negative integer for the draws. NumPy's global generator is not used.

    Raises:
        TypeError: An argument has the wrong type.
        ValueError: An argument is out of range.
        OSError: The `spill` folder cannot be used.

    Example:
        >>> import numpy as np
        >>> from fastframes import ReplayBuffer
        >>> buffer = ReplayBuffer(1_000_000, seed=0)
        >>> frames = np.zeros((11, 84, 84), np.uint8)
        >>> ids = buffer.add_episode(frames, np.arange(10), np.ones(10), terminated=True)
        >>> buffer.sample(32).obs.shape
        (32, 84, 84)
    """

    __module__ = "fastframes"

    _content: Content | None = None
    _is_trusted = False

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

    def ingest(self, packet: bytes | bytearray | memoryview) -> NDArray[np.int64]:
        """Add the steps of a `TransitionWriter`'s packet, without encoding them again.

        Args:
            packet: What the writer's `flush` returned.

        Returns:
            The ids of the steps, in the writer's order. They are empty for a repeated packet.

        Raises:
            ValueError: The packet is damaged or too new, or has other shapes, keys or dtypes.
        """
        data = packets.as_bytes("packet", packet)

        def take(schema: Schema, core: _core.Core) -> NDArray[np.int64]:
            with schema.changing():
                if schema.texts:
                    self._prune_texts()
                    schema.learn(packets.texts_in(_core.packet_header(data)[-1]))
                return core.ingest(data, functools.partial(packets.order_of, schema))

        with refusing("the packet"):
            if self._content is not None:
                return take(*self._content)
            _, _, steps, fields = _core.packet_header(data)
            if steps == 0:
                return np.empty(0, np.int64)
            return self._begin(packets.schema_of(fields, self._options.dtypes), take)

    def extend(self, other: "ReplayBuffer | Dataset") -> NDArray[np.int64]:
        """Add all that `other` holds, with its streams, episodes and priorities.

        No frame is encoded again. The oldest transitions leave if room runs out. Frames stay in
        their chunks of up to 256 steps, so `max_bytes` should have room for many chunks.

        Args:
            other: A buffer or a `Dataset`.

        Returns:
            The ids that its transitions have here.

        Raises:
            ValueError: It has other shapes, keys or dtypes, or one chunk exceeds `max_bytes`.
        """
        if not isinstance(other, Splitting):
            raise TypeError(
                f"other must be a buffer or a Dataset, but is {type(other).__name__}. add_batch "
                "takes arrays, and ingest takes a writer's packet"
            )
        if not other._content or not len(other):
            return np.empty(0, np.int64)
        theirs, source = other._content

        def take(schema: Schema, core: _core.Core) -> NDArray[np.int64]:
            with schema.changing():
                self._prune_texts()
                table, order_of = theirs.table(), functools.partial(packets.order_of, schema)
                # Before for those who read here, and after for what `other` has got meanwhile.
                schema.learn(table.all_texts() if table else [])
                ids = core.extend(source, order_of, theirs.description)
                schema.learn(table.all_texts() if table else [])
                return ids

        with refusing("the other buffer"):
            if self._content is not None:
                return take(*self._content)
            return self._begin(packets.schema_of(theirs.description, self._options.dtypes), take)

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
        """The bytes that the content takes, which `max_bytes` limits."""
        return self._content.core.nbytes() if self._content else 0

    def __repr__(self) -> str:
        alpha = "" if self._options.alpha is None else f", alpha={self._options.alpha}"
        return (
            f"<{type(self).__name__}: {len(self):,} of {self.capacity:,} transitions, "
            f"{self.nbytes:,} bytes, n_step={self.n_step}, gamma={self.gamma}{alpha}>"
        )

    def stats(self) -> dict[str, Any]:
        """Describe what the buffer holds, the stacks that it found, and where the bytes are.

        Returns:
            A dict of plain values, such as "transitions", "episodes", "nbytes", "dense_nbytes" and
            "fields". The manual's page on memory lists all keys.
        """
        return collect_stats(self._options, self._content)

    def seed(self, n: int | None) -> None:
        """Restart the random draws, as `seed=n` starts them.

        Args:
            n: A non-negative integer, or None for a fresh seed from the system.
        """
        self._seed, self._is_seeded = random_state(n), n is not None
        if self._content:
            self._content.core.seed(self._seed, self._is_seeded)

    def clear(self) -> None:
        """Drop every transition. The types stay, and ids go on counting."""
        if self._content:
            self._content.core.clear()

    def save(self, path: Pathlike) -> None:
        """Write one file, with the frames still compressed. Other threads may add meanwhile.

        Args:
            path: The file to write. An earlier one is replaced only once the new one is whole.

        Raises:
            OSError: The file cannot be written.
            ValueError: A file that is not empty and not a fastframes file is in its place.

        Example:
            >>> buffer.save("replay.ffrb")
            >>> len(ReplayBuffer.load("replay.ffrb")) == len(buffer)
            True
        """
        with files.replacing(path) as file:
            files.write(file, self._state())

    @classmethod
    def load(
        cls,
        path: Pathlike,
        *,
        capacity: int | None = None,
        n_step: int | None = None,
        gamma: float | None = None,
        threads: int | None = None,
        seed: int | None = None,
        spill: Pathlike | None = None,
    ) -> "ReplayBuffer":
        """Read a saved buffer into memory. No code from the file is run.

        Args:
            path: A file that `save` or `convert` wrote.
            capacity: Replaces the saved capacity. A smaller one keeps the newest transitions.
            n_step: Replaces the saved option.
            gamma: Replaces the saved option.
            threads: Replaces the saved option.
            seed: Restarts the draws, which otherwise go on as the saved buffer's would have.
            spill: A folder in which to keep the frames. A file does not remember it.

        Returns:
            A buffer of the class that was saved, with or without priorities.

        Raises:
            OSError: The file cannot be read.
            ValueError: The file is damaged or too new, or holds a `StepBuffer`.
        """
        given = {"capacity": capacity, "n_step": n_step, "gamma": gamma, "threads": threads}
        changes = {name: value for name, value in given.items() if value is not None}
        if capacity is not None:
            check_capacity(amount("capacity", capacity))
        buffer = cls._read(path, changes | {"spill": spill})
        files.refuse_steps(buffer._content, path)
        if seed is not None:
            ReplayBuffer.seed(buffer, seed)
        return buffer

    @classmethod
    def _read(cls, path: Pathlike, changes: dict[str, Any]) -> "ReplayBuffer":
        changes["spill"] = spill_folder(changes["spill"])
        with open(expanded(path), "rb") as file:
            state = files.read(file, f"the file {file.name!r}", **changes)
        prioritized = state.options.alpha is not None
        if issubclass(cls, CLASSES[True]) != prioritized:
            cls = CLASSES[prioritized]
        buffer = cls.__new__(cls)
        buffer._adopt(state)
        return buffer

    def __getstate__(self) -> tuple[bytes, dict[str, Any]]:
        file = io.BytesIO()
        files.write(file, self._state())
        ours = ("_options", "_seed", "_is_seeded", "_seeded_in", "_content", "_is_trusted")
        attributes = {k: v for k, v in vars(self).items() if k not in ours}
        if not self._is_seeded:
            attributes["_pickled_in"] = process_identity()
        return file.getvalue(), attributes

    def __setstate__(self, state: tuple[bytes, dict[str, Any]]) -> None:
        data, attributes = state
        self._adopt(files.read(io.BytesIO(data), "the pickled buffer"))
        vars(self).update(attributes)
        if vars(self).pop("_pickled_in", process_identity()) != process_identity():
            ReplayBuffer.seed(self, None)  # Spawned workers draw apart, as forked ones do.

    def _trust_adds(self) -> None:
        """Take any pairs of observations, as another library that we stand in for does."""
        self._is_trusted = True
        if self._content:
            self._content.core.trust_adds()

    def _mass(self) -> float:
        """The sum of `priority ** alpha` over all transitions, or their number if uniform."""
        return self._content.core.mass() if self._content else 0.0

    def _sample_compressed(
        self,
        count: int,
        n_step: int | None = None,
        gamma: float | None = None,
        seed: int | None = None,
    ) -> NDArray[np.uint8]:
        """Draw as `sample` does, and leave the decoding to a `BatchDecoder`."""
        count, horizon = integer("batch_size", count), self._horizon(n_step, gamma)
        schema, core = self._holding()
        with schema.changing():
            fields = schema.description + note_of(schema.table())
            return core.sample_compressed(count, *horizon, fields, seed)

    def _subset(self, ids: Ids, places: Ids) -> Dataset:
        return subset_of(self, ids, places)

    def _as_it_is_now(self) -> Splitting:
        return copy_of(self) if self._content else self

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
        if self._is_trusted:
            core.trust_adds()
        return Content(schema, core)

    def _require_priorities(self, name: str) -> None:
        if self._options.alpha is None:
            raise ValueError(f"{name} is given, but only a PrioritizedReplayBuffer has priorities")


CLASSES[False] = ReplayBuffer
