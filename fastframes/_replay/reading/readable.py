"""The calls that read a buffer or a dataset."""

import contextlib
from collections.abc import Callable, Iterable
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from fastframes._replay import _core
from fastframes._replay.batch.batch import Batch
from fastframes._replay.reading import arguments
from fastframes._replay.reading.among import chosen_ids
from fastframes._replay.reading.arguments import (
    horizon_of,
    read_of_sequences,
    read_of_steps,
    refuse_given,
)
from fastframes._replay.reading.delivery import Delivery, Parcel, delivery_to
from fastframes._replay.reading.draws import Epochs, Listed, Order, Samples
from fastframes._replay.reading.field_names import Fields, Offsets, field_names
from fastframes._replay.reading.forms import Transforms
from fastframes._replay.reading.iterator import MAX_PREFETCH, Batches, Source
from fastframes._replay.reading.read import Ids, Read, Rows, read_now, start_read
from fastframes._replay.reading.resuming import Identity, arguments_of, fingerprint
from fastframes._replay.reading.selection import select
from fastframes._replay.schema.content import Content
from fastframes._replay.schema.options import FixedOptions, Options
from fastframes._support.arguments import INT64_MAX, id_array, integer, random_state, real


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
        transform: Transforms = None,
        among: ArrayLike | None = None,
        out: Batch | None = None,
    ) -> Batch:
        """Draw transitions uniformly, with replacement.

        If `next_obs` is read, a step that lacks one and is not terminated is not drawn.

        A field in `offsets` is read even if `fields` does not list it, or just in the parts that
        `fields` lists. The offsets of `next_obs` count along the episode's observations from the
        one that ends the return, so they reach back to the reset. On Linux and macOS, Ctrl-C stops
        a read with a very long `n_step` or `offsets`. The arrays of `out` may be replaced by other
        writable, C-contiguous NumPy arrays of the same shape and dtype.

        Args:
            batch_size: How many to draw.
            n_step: How many steps a return sums. By default it is the attribute `n_step`.
            gamma: The discount factor. By default it is the attribute `gamma`.
            fields: What to read, such as `["action", ("obs", "wrist")]`. The rest is not decoded.
            offsets: Steps around each transition, such as `{"obs": [-1, 0], "action": range(16)}`.
                Each field that it names gets an axis for these steps.
            transform: A `Transform` for every image, or a dict of them by names as in `fields`.
            among: Ids, or a boolean mask over `ids`. Only they are drawn, while returns and offsets
                still read the whole episode. Ids that the buffer has dropped are passed over.
            out: An earlier batch of the same size and kind, to fill in place.

        Returns:
            A `Batch` of `batch_size` rows.

        Raises:
            KeyError: An id in `among` was never held.
            ValueError: Nothing is held, a field is unknown, or `transform` or `out` does not fit.
                Or returns or offsets are asked for, but several environments share a stream.

        Example:
            >>> buffer.sample(8, offsets={"action": range(4)}).action.shape
            (8, 4)
        """
        read = read_of_steps(self._options, n_step, gamma, 0.0, fields, offsets, transform)
        return self._sample(batch_size, read, among, out)

    def sample_sequences(
        self,
        batch_size: int,
        length: int,
        *,
        boundary: str = "stop",
        next_obs: bool | Literal["last"] = True,
        n_step: int = 1,
        gamma: float | None = None,
        fields: Fields = None,
        transform: Transforms = None,
        among: ArrayLike | None = None,
        out: Batch | None = None,
    ) -> Batch:
        """Draw runs of consecutive steps, uniformly by their first step.

        The first call with a new length is slower, since it builds an index of the valid starts.
        The last eight such indexes are kept up to date.

        Args:
            batch_size: How many sequences to draw.
            length: The steps in each.
            boundary: What happens at an episode's end. "stop" draws only sequences that fit before
                it. "pad" fills the rest with zeros, and sets `mask` to false there. "cross" goes on
                into the stream's next episode, and sets `is_first` there.
            next_obs: False leaves out `next_obs`, which halves the output. "last" gives only that
                of each sequence's last step, with no axis for the steps.
            n_step: How many steps each step's return sums, also past the sequence's end.
            gamma, fields, transform, out: As in `sample`.
            among: As in `sample`, for the first steps.

        Returns:
            A `Batch` whose arrays have the shape `(batch_size, length, ...)`.

        Raises:
            ValueError: No sequence of this length is held, or an argument is out of range.

        Example:
            >>> buffer.sample_sequences(2, 5).obs.shape
            (2, 5, 84, 84)
        """
        read = read_of_sequences(
            self._options, length, boundary, next_obs, n_step, gamma, 0.0, fields, transform
        )
        return self._sample(batch_size, read, among, out)

    def get(
        self,
        ids: ArrayLike,
        *,
        n_step: int | None = None,
        gamma: float | None = None,
        fields: Fields = None,
        offsets: Offsets = None,
        transform: Transforms = None,
        out: Batch | None = None,
    ) -> Batch:
        """Read the transitions with these ids.

        Args:
            ids: An array of ids, of any shape. Those in one row of it share their windows.
            n_step, gamma, fields, offsets, transform, out: As in `sample`.

        Returns:
            A `Batch` whose arrays' shapes start with that of `ids`.

        Raises:
            KeyError: An id is not held.

        Example:
            >>> buffer.get([4], n_step=3, gamma=0.5).reward.tolist()
            [1.75]
        """
        wanted = self._whole_ids(ids)
        read = read_of_steps(self._options, n_step, gamma, 0.0, fields, offsets, transform)
        return read_now(self._holding(wanted), read, self._places(wanted), self._names, out)

    def batches(
        self,
        batch_size: int | None = None,
        *,
        sampler: Iterable[ArrayLike] | None = None,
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
        next_obs: bool | Literal["last"] = True,
        transform: Transforms = None,
        among: ArrayLike | None = None,
    ) -> Batches:
        """Iterate over batches that other threads decode while you work.

        The iterator may be made before the first add. If a draw fails, `next` raises the error at
        that batch's turn, and may be called again. A batch stays right even if its transitions have
        been dropped since it was drawn. In an epoch all weights are 1, and what the buffer drops
        meanwhile stays in memory until the epoch ends.

        It starts one thread, and another whenever you had to wait, up to one fewer than `threads`.
        `next` helps to decode an unfinished batch. It goes on working in a forked child.

        Args:
            batch_size: The rows of a batch.
            sampler: In place of `batch_size`, an iterable that gives each batch's ids, or with
                `length` its starts. It is read in your thread, `prefetch` batches ahead.
            epochs: How many times to give each transition, in a new order each time. By default
                batches are drawn as by `sample`, without end, and later adds are seen.
            length: Makes sequences of this many steps, as `sample_sequences` does.
            prefetch: How many batches are decoded ahead, from 0 to 1,024. 0 starts no thread.
            device: Gives PyTorch tensors on this device, in place of arrays.
            rank: This process's number among `world_size`.
            world_size: How many processes share each epoch. They must all pass one `seed`.
            seed: Draws with a generator of its own. By default the buffer's is used.
            n_step, gamma: As in `sample` or, with `length`, as in `sample_sequences`.
            beta: For a prioritized buffer, the exponent of the weights: 0.4 by default. A function
                of no arguments is asked at each draw.
            fields, transform, among: As in `sample`.
            offsets: As in `sample`. Sequences take none.
            boundary, next_obs: As in `sample_sequences`.

        Returns:
            An iterator of `Batch` objects. Dropping it, or its `close()`, ends its threads. Its
            `state_dict()` and `load_state_dict(state)` let another go on where it is.

        Raises:
            ValueError: The arguments conflict. `next` raises it if nothing is held.
            RuntimeError: A second `for` finds the iterator used up.

        Example:
            >>> next(buffer.batches(16)).obs.shape
            (16, 84, 84)
        """
        if self._options.alpha is None:
            refuse_given("is given, but only a PrioritizedReplayBuffer has priorities", beta=beta)
        world_size = integer("world_size", world_size)
        if sampler is not None:
            _check_sampler(
                sampler, world_size, batch_size=batch_size, epochs=epochs, among=among, beta=beta
            )
        elif epochs is not None:
            refuse_given(
                "is for draws by priority, but an epoch gives each transition once", beta=beta
            )
            if world_size > 1 and seed is None:
                raise ValueError("ranks get disjoint parts only with one seed: pass each the same")
        first = arguments.read_of_batches(length, boundary, next_obs, fields, offsets, transform)
        first, beta_now = first._replace(among=self._among(among)), arguments.schedule_of(beta)
        steps = 1 if length and n_step is None else n_step

        def read(beta: Callable[[], float] = beta_now) -> Read:
            return first.over(*horizon_of(self._options, steps, gamma), beta())

        order = Order(
            read=read,
            start=self._start,
            generator=lambda: self._holding().core,
            batch_size=integer("batch_size", batch_size) if sampler is None else 0,
            prefetch=integer("prefetch", prefetch, 0, MAX_PREFETCH),
            delivery=delivery_to(device),
            rank=integer(f"with world_size={world_size}, rank", rank, 0, world_size - 1),
            world_size=world_size,
            seed=None if seed is None else random_state(seed),
        )
        read(float)
        if self._content:
            select(self._content.schema, first.wanted(order.delivery.makes_floats))
        source: Source = Samples(order)
        if sampler is not None:
            source = Listed(order, sampler, self._listed)
        elif epochs is not None:
            epochs = integer("epochs", epochs, 0)
            source = Epochs(order, epochs, self._holding, self._names)
        kind = {"sampler": None if sampler is None else ..., "epochs": epochs}
        identity = Identity(
            lambda: kind | order.arguments() | arguments_of(read(float)),
            lambda: [fingerprint(self._content, self._names)],
        )
        return Batches(source, order.prefetch, identity)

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
        if type(ids) is not np.ndarray or ids.itemsize == 4:
            self._require_whole(ids)
        return id_array(ids)

    def _require_whole(self, ids: ArrayLike) -> None:
        """JAX cuts ids to 32 bits without a word, which changes them once they pass 2**31."""
        is_narrow = getattr(getattr(ids, "dtype", None), "itemsize", 0) == 4
        if is_narrow and len(held := self.ids) and held[-1] >= 2**31:
            raise ValueError(
                "these ids have 32 bits, but this buffer's need 64, so they may have been cut, as "
                "jax.numpy.asarray does. Pass the batch's own `ids`"
            )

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

    def _among(self, among: ArrayLike | None) -> _core.Among | None:
        if among is None:
            return None
        held = self.ids
        self._require_whole(among)
        ids = chosen_ids("among", among, held)
        if not ids.size:
            raise ValueError("among has no id, so nothing could be drawn")
        if isinstance(held, range) and not 0 <= ids[0] <= ids[-1] < held.stop:
            unknown = ids[0] if ids[0] < 0 else ids[-1]
            raise KeyError(f"among has the id {unknown}, which this buffer has never held")
        return _core.Among(self._places(ids))

    def _listed(self, item: Any) -> Ids:
        """A sampler's item, by the ids that the core has."""
        ids = self._whole_ids(item)
        if not ids.ndim:
            raise TypeError(
                f"sampler must give an array of ids for each batch, as a batch_sampler does, but "
                f"gave {item!r}"
            )
        return self._places(ids)

    def _sample(self, count: int, read: Read, among: ArrayLike | None, out: Batch | None) -> Batch:
        count = integer("batch_size", count)
        if among is not None:
            read = read._replace(among=self._among(among))
        return read_now(self._content or self._holding(), read, count, self._names, out)

    def _start(self, read: Read, rows: Rows, delivery: Delivery, feed: _core.Feed) -> Parcel:
        content = self._holding(None if isinstance(rows, int) else rows)
        table = content.schema.table()
        return start_read(content, read, rows, self._names, delivery, feed, None, table)


def _check_sampler(sampler: Any, world_size: int, **others: Any) -> None:
    refuse_given("is given, but sampler decides the rows of each batch", **others)
    if world_size > 1:
        raise ValueError("world_size is given, but sampler decides: give each rank its own")
    if isinstance(sampler, str | bytes) or not isinstance(sampler, Iterable):
        raise TypeError(f"sampler must be an iterable of arrays of ids, but is {sampler!r}")
