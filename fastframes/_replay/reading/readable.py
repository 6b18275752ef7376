"""The calls that read a buffer or a dataset."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastframes._replay.batch.batch import NESTS, Batch
from fastframes._replay.reading.delivery import delivery_to
from fastframes._replay.reading.draws import Epochs, Order, Samples
from fastframes._replay.reading.field_names import Fields, Names, Offsets, field_names, offset_lists
from fastframes._replay.reading.iterator import MAX_PREFETCH, Batches
from fastframes._replay.reading.read import BOUNDARIES, Ids, Read, read_now
from fastframes._replay.reading.selection import select
from fastframes._replay.schema.content import Content
from fastframes._replay.schema.options import FixedOptions, Options
from fastframes._support.arguments import INT64_MAX, choice, id_array, integer, random_state, real

DEFAULT_BETA = 0.4


class Readable(FixedOptions):
    _options: Options
    _content: Content | None
    _names: Ids | None = None  # a subset's ids, by the ids that its core has

    def sample(
        self,
        batch_size: int,
        *,
        n_step: int | None = None,
        gamma: float | None = None,
        fields: Fields = None,
        offsets: Offsets = None,
        out: Batch | None = None,
    ) -> Batch:
        """Draw transitions uniformly, with replacement.

        If `next_obs` is read, a step that lacks one and is not terminated is not drawn.

        Args:
            batch_size: How many to draw.
            n_step: How many steps a return sums. By default it is the attribute `n_step`.
            gamma: The discount factor. By default it is the attribute `gamma`.
            fields: What to read, such as `["action", ("obs", "wrist")]`. The rest is not decoded.
            offsets: Steps around each transition, such as `{"obs": [-1, 0], "action": range(16)}`.
                Each field that it names gets an axis for these steps.
            out: An earlier batch of the same size and kind, to fill in place.

        Returns:
            A `Batch` of `batch_size` rows.

        Raises:
            ValueError: Nothing is held, a field is unknown, or `out` does not fit. Or returns or
                offsets are asked for, but several environments were added as one stream.

        Example:
            >>> buffer.sample(8, offsets={"action": range(4)}).action.shape
            (8, 4)
        """
        return self._sample(batch_size, self._of_steps(n_step, gamma, 0.0, fields, offsets), out)

    def sample_sequences(
        self,
        batch_size: int,
        length: int,
        *,
        boundary: str = "stop",
        next_obs: bool = True,
        fields: Fields = None,
        out: Batch | None = None,
    ) -> Batch:
        """Draw runs of consecutive steps, uniformly by their first step.

        Args:
            batch_size: How many sequences to draw.
            length: The steps in each.
            boundary: What happens at an episode's end. "stop" draws only sequences that fit before
                it. "pad" fills the rest with zeros, and sets `mask` to false there. "cross" goes on
                into the stream's next episode, and sets `is_first` there.
            next_obs: False leaves out `next_obs`, which halves the output.
            fields: What to read, as in `sample`.
            out: An earlier batch of the same size and kind, to fill in place.

        Returns:
            A `Batch` whose arrays have the shape `(batch_size, length, ...)`.

        Raises:
            ValueError: No sequence of this length is held, or an argument is out of range.

        Example:
            >>> buffer.sample_sequences(2, 5).obs.shape
            (2, 5, 84, 84)
        """
        read = self._of_sequences(length, boundary, next_obs, 0.0, fields)
        return self._sample(batch_size, read, out)

    def get(
        self,
        ids: ArrayLike,
        *,
        n_step: int | None = None,
        gamma: float | None = None,
        fields: Fields = None,
        offsets: Offsets = None,
        out: Batch | None = None,
    ) -> Batch:
        """Read the transitions with these ids.

        Args:
            ids: An array of ids, of any shape.
            n_step: As in `sample`.
            gamma: As in `sample`.
            fields: As in `sample`.
            offsets: As in `sample`.
            out: As in `sample`.

        Returns:
            A `Batch` whose arrays' shapes start with that of `ids`.

        Raises:
            KeyError: An id is not held.

        Example:
            >>> buffer.get([4], n_step=3, gamma=0.5).reward.tolist()
            [1.75]
        """
        wanted, read = self._whole_ids(ids), self._of_steps(n_step, gamma, 0.0, fields, offsets)
        return read_now(self._holding(wanted), read, self._places(wanted), self._names, out)

    def batches(
        self,
        batch_size: int,
        *,
        epochs: int | None = None,
        length: int | None = None,
        prefetch: int = 2,
        device: Any = None,
        rank: int = 0,
        world_size: int = 1,
        seed: int | None = None,
        n_step: int | None = None,
        gamma: float | None = None,
        beta: float | Callable[[], float] | None = None,
        fields: Fields = None,
        offsets: Offsets = None,
        boundary: str | None = None,
        next_obs: bool = True,
    ) -> Batches:
        """Iterate over batches that other threads decode while you work.

        Args:
            batch_size: The rows of a batch.
            epochs: How many times to give each transition, in a new order each time. By default
                batches are drawn as by `sample`, without end, and later adds are seen.
            length: Makes sequences of this many steps, as `sample_sequences` does.
            prefetch: How many batches are decoded ahead, from 0 to 1,024. 0 starts no thread.
            device: Gives PyTorch tensors on this device, in place of arrays.
            rank: This process's number among `world_size`.
            world_size: How many processes share each epoch. They must all pass one `seed`.
            seed: Draws with a generator of its own. By default the buffer's is used.
            n_step: As in `sample`. Sequences take none.
            gamma: As in `sample`.
            beta: For a prioritized buffer, the exponent of the weights: 0.4 by default. A function
                of no arguments is asked at each draw.
            fields: As in `sample`.
            offsets: As in `sample`. Sequences take none.
            boundary: As in `sample_sequences`.
            next_obs: False leaves out `next_obs`.

        Returns:
            An iterator of `Batch` objects. Dropping it, or its `close()`, ends its threads.

        Raises:
            ValueError: The arguments conflict. `next` raises it if nothing is held.
            RuntimeError: A second `for` finds the iterator used up.

        Example:
            >>> next(buffer.batches(16)).obs.shape
            (16, 84, 84)
        """
        if length is None:
            refuse_given("is for sequences, but length is None", boundary=boundary)
        else:
            refuse_given(
                "is for transitions, but length makes sequences", n_step=n_step, offsets=offsets
            )
        if self._options.alpha is None:
            refuse_given("is given, but only a PrioritizedReplayBuffer has priorities", beta=beta)
        world_size = integer("world_size", world_size)
        if epochs is not None:
            refuse_given(
                "is for draws by priority, but an epoch gives each transition once", beta=beta
            )
            if world_size > 1 and seed is None:
                raise ValueError("ranks get disjoint parts only with one seed: pass each the same")
        prefetch, beta_now = integer("prefetch", prefetch, 0, MAX_PREFETCH), schedule_of(beta)
        horizon_of(self, n_step, gamma)
        if length is None:
            first = self._of_steps(n_step, gamma, 0.0, _fields_of(fields, next_obs, False), offsets)
        else:
            ends = "stop" if boundary is None else boundary
            first = self._of_sequences(length, ends, next_obs, 0.0, fields)

        def read() -> Read:
            horizon = horizon_of(self, 1 if length else n_step, gamma)
            return Read(first.fields, first.offsets, *horizon, beta_now(), *first[-2:])

        order = Order(
            content=self._holding,
            read=read,
            batch_size=integer("batch_size", batch_size),
            length=first.length,
            boundary=first.boundary,
            decodes_ahead=prefetch > 0,
            delivery=delivery_to(device),
            rank=integer("rank", rank, 0, world_size - 1),
            world_size=world_size,
            names=self._names,
            seed=None if seed is None else random_state(seed),
        )
        if self._content:
            select(self._content.schema, first.fields, first.offsets, bool(length))
        source = Samples(order) if epochs is None else Epochs(order, integer("epochs", epochs, 0))
        return Batches(source, prefetch)

    def episode_ids(self, id: int) -> Ids:
        """Find the episode that a step belongs to.

        Args:
            id: The id of any of its steps.

        Returns:
            The ids of its held steps, in order.

        Raises:
            KeyError: The id is not held.
        """
        wanted = id_array(integer("id", id, -INT64_MAX))
        return self._named(self._holding(wanted).core.episode_ids(int(self._places(wanted))))

    def episodes(self) -> list[Ids]:
        """List the episodes, the oldest first.

        Returns:
            For each episode, an array with the ids of its held steps.
        """
        if not self._content:
            return []
        ids, ends = self._content.core.episodes()
        return np.split(self._named(ids), ends)[:-1]

    def episode(self, id: int, *, fields: Fields = None) -> Batch:
        """Read the episode that a step belongs to, as single steps whatever `n_step` is.

        Args:
            id: The id of any of its steps.
            fields: What to read, as in `sample`.

        Returns:
            A `Batch` with a row for each of its held steps.

        Raises:
            KeyError: The id is not held.
        """
        names = field_names(fields)
        while True:
            ids = self.episode_ids(id)
            with contextlib.suppress(KeyError):  # Another thread's add has dropped its first steps.
                return self.get(ids, n_step=1, fields=names)

    @property
    def n_step(self) -> int:
        """How many steps a return sums, unless a call says otherwise. It can be set."""
        return self._options.n_step

    @n_step.setter
    def n_step(self, value: int) -> None:
        self._options.n_step = integer("n_step", value)

    @property
    def gamma(self) -> float:
        """The discount factor, unless a call says otherwise. It can be set."""
        return self._options.gamma

    @gamma.setter
    def gamma(self, value: float) -> None:
        self._options.gamma = real("gamma", value, 1)

    @property
    def ids(self) -> range:
        """The ids held. They count up from 0 and are never reused."""
        return range(*self._content.core.id_range()) if self._content else range(0)

    def __len__(self) -> int:
        return len(self.ids)

    def _holding(self, ids: Ids | None = None) -> Content:
        if self._content is not None:
            return self._content
        if ids is not None and ids.size:
            raise KeyError(f"id {ids.flat[0]} is not in the buffer, which is empty")
        raise ValueError("the buffer is empty: add to it first")

    def _whole_ids(self, ids: ArrayLike) -> Ids:
        """JAX cuts ids to 32 bits without a word, which changes them once they pass 2**31."""
        is_narrow = getattr(getattr(ids, "dtype", None), "itemsize", 0) == 4
        if is_narrow and len(held := self.ids) and held[-1] >= 2**31:
            raise ValueError(
                "these ids have 32 bits, but this buffer's need 64, so they may have been cut, as "
                "jax.numpy.asarray does. Pass the batch's own `ids`"
            )
        return id_array(ids)

    def _places(self, ids: Ids) -> Ids:
        """The ids as the core has them."""
        if self._names is None:
            return ids
        places = np.asarray(np.searchsorted(self._names, ids))
        is_held = self._names.take(places, mode="clip") == ids if self._names.size else places < 0
        if not np.all(is_held):
            raise KeyError(f"id {ids[~is_held].flat[0]} is not in this subset")
        return places

    def _named(self, places: Ids) -> Ids:
        return places if self._names is None else self._names[places]

    def _of_steps(
        self, n_step: int | None, gamma: float | None, beta: float, fields: Fields, offsets: Offsets
    ) -> Read:
        values = (
            None if fields is None else field_names(fields),
            () if offsets is None else offset_lists(offsets),
            self._options.n_step if n_step is None else integer("n_step", n_step),
            self._options.gamma if gamma is None else real("gamma", gamma, 1),
            beta,
            0,
            0,
        )
        return tuple.__new__(Read, values)  # Calling `Read` would slow a small read by a twentieth.

    def _of_sequences(
        self, length: int, boundary: str, next_obs: bool, beta: float, fields: Fields
    ) -> Read:
        ends = integer("length", length), choice("boundary", boundary, BOUNDARIES)
        return Read(_fields_of(fields, next_obs, True), (), 1, self._options.gamma, beta, *ends)

    def _sample(self, count: int, read: Read, out: Batch | None) -> Batch:
        count = integer("batch_size", count)
        return read_now(self._content or self._holding(), read, count, self._names, out)


def horizon_of(source: Readable, n_step: int | None, gamma: float | None) -> tuple[int, float]:
    """A call's `n_step` and `gamma`, or else those of its source."""
    return (
        source.n_step if n_step is None else integer("n_step", n_step),
        source.gamma if gamma is None else real("gamma", gamma, 1),
    )


def schedule_of(beta: float | Callable[[], float] | None) -> Callable[[], float]:
    if callable(beta):
        return lambda: real("what beta returns", beta())
    fixed = DEFAULT_BETA if beta is None else real("beta", beta)
    return lambda: fixed


def refuse_given(reason: str, **options: Any) -> None:
    for name, value in options.items():
        if value is not None:
            raise ValueError(f"{name} {reason}")


def _fields_of(fields: Fields, next_obs: bool, of_sequences: bool) -> Names:
    names = field_names(fields)
    if next_obs:
        return names
    if names is None:
        left_out = ("next_obs",) if of_sequences else ("next_obs", "is_first", "mask")
        return tuple(name for name in NESTS if name not in left_out)
    if any(name == "next_obs" or name[0] == "next_obs" for name in names):
        raise ValueError("fields names next_obs, but next_obs=False leaves it out")
    return names
