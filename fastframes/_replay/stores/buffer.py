"""`ReplayBuffer`, a keeper of transitions."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastframes._paths import Pathlike
from fastframes._replay import _core
from fastframes._replay.adding.addable import Addable
from fastframes._replay.formats import files, packets
from fastframes._replay.formats.damage import refusing
from fastframes._replay.schema.options import check_capacity, spill_folder
from fastframes._replay.schema.schema import Schema
from fastframes._replay.stores.keeper import Keeper
from fastframes._support.arguments import amount

# The class that a file is loaded as, by whether it has priorities. Each adds itself.
CLASSES: dict[bool, type["ReplayBuffer"]] = {}


class ReplayBuffer(Keeper, Addable):
    """Holds the newest `capacity` transitions, and gives them back byte for byte.

    It stores each frame of a stacked observation once, and compresses it. The first add fixes the
    shapes, keys and dtypes. Inputs are copied, any thread may call any method, and a call that is
    refused changes nothing.

    A mapping, with str or int keys, comes back as a dict, and a named tuple as a tuple. bfloat16
    from ml_dtypes, JAX or PyTorch comes back as an array if ml_dtypes is installed, and otherwise
    as a tensor. Each entry of `dtypes` is one dtype, or a dict or tuple like its field. A stack may
    have 1,024 frames, an array 30 dimensions, and dicts and tuples 32 levels.

    The search for stacks goes on while the screen is still, and starts again if its layout stops
    fitting. A hint that does not fit the shape is ignored. With thousands of streams or very short
    episodes, adds get slower, to stay within about twice the size of plain arrays. A step that
    alone exceeds `max_bytes` is refused.

    With `spill`, each stream's newest steps and chunks under 4 KiB stay in memory. Each file holds
    about a 64th of the content, is freed with its last transition, and has no name on Linux and
    macOS. The add that finds the disk full is kept in memory, and later ones raise `OSError` until
    there is room. In every path, a leading `~` is the home folder.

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

    def ingest(self, packet: bytes | bytearray | memoryview) -> NDArray[np.int64]:
        """Add the steps of a `TransitionWriter`'s packet, without encoding them again.

        The writer's codec and hints apply. Nothing is cast, and an empty buffer takes the packet's
        types if they agree with `dtypes`. A plain buffer ignores priorities. A packet that is
        refused does not count as having arrived. If one chunk, of up to 256 steps, exceeds
        `max_bytes`, the packet is refused, so flush more often.

        Repeats are recognised for every writer that still has a step here, and for the 4,096 heard
        from last. That takes about 200 bytes a writer, and 64 for each gap in its numbers. `save`
        and pickle keep this record, and `clear` drops it.

        Args:
            packet: What the writer's `flush` returned.

        Returns:
            The ids of the steps, in the writer's order. They are empty for a repeated packet.

        Raises:
            ValueError: The packet is damaged or too new, or has other shapes, keys or dtypes.
        """
        data = packets.as_bytes("packet", packet)

        def take(schema: Schema, core: _core.Core) -> NDArray[np.int64]:
            if schema.texts:
                schema.learn(packets.texts_in(_core.packet_header(data)[-1]))
            return core.ingest(data, functools.partial(packets.order_of, schema))

        def infer() -> Schema:
            return packets.schema_of(_core.packet_header(data)[-1], self._options.dtypes)

        with refusing("the packet"):
            if self._content is None and _core.packet_header(data)[2] == 0:
                return np.empty(0, np.int64)
            return self._grow(infer, take)

    def __repr__(self) -> str:
        alpha = "" if self._options.alpha is None else f", alpha={self._options.alpha}"
        return (
            f"<{type(self).__name__}: {len(self):,} of {self.capacity:,} transitions, "
            f"{self.nbytes:,} bytes, n_step={self.n_step}, gamma={self.gamma}{alpha}>"
        )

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

        A file from `convert` or from a dataset's `save` has the largest possible capacity.

        Args:
            path: A file that `save`, `convert` or a `DatasetWriter` wrote.
            capacity: Replaces the saved capacity. A smaller one keeps the newest transitions. By
                default the saved limits are lifted if more has been appended than they allow.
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
        changes: dict[str, Any] = {
            name: value for name, value in given.items() if value is not None
        }
        if capacity is not None:
            check_capacity(amount("capacity", capacity))
        changes["spill"] = spill_folder(spill)
        state = files.load(path, **changes)
        files.refuse_steps(state.content, path)
        prioritized = state.options.alpha is not None
        if issubclass(cls, CLASSES[True]) != prioritized:
            cls = CLASSES[prioritized]
        buffer = cls.__new__(cls)
        buffer._adopt(state)
        if seed is not None:
            ReplayBuffer.seed(buffer, seed)
        return buffer

    def _require_priorities(self, name: str) -> None:
        if self._options.alpha is None:
            raise ValueError(f"{name} is given, but only a PrioritizedReplayBuffer has priorities")


CLASSES[False] = ReplayBuffer
