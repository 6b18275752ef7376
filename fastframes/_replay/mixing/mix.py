"""`Mix`."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from fastframes._replay import _core
from fastframes._replay.batch.batch import Batch
from fastframes._replay.mixing.parts import Parts
from fastframes._replay.reading import arguments
from fastframes._replay.reading.arguments import DEFAULT_BETA, refuse_given
from fastframes._replay.reading.delivery import Delivery, Parcel, delivery_to
from fastframes._replay.reading.draws import Order, Samples
from fastframes._replay.reading.field_names import Fields, Offsets
from fastframes._replay.reading.forms import Transforms
from fastframes._replay.reading.iterator import MAX_PREFETCH, Batches
from fastframes._replay.reading.read import Read, Rows
from fastframes._replay.reading.resuming import Identity, arguments_of, fingerprint
from fastframes._replay.reading.selection import Wanted
from fastframes._replay.schema.options import FixedOptions
from fastframes._replay.schema.slots import numeric_array
from fastframes._replay.stores.buffer import ReplayBuffer
from fastframes._replay.stores.dataset import Dataset
from fastframes._support.arguments import integer, random_state, real

Source = ReplayBuffer | Dataset
_Number = TypeVar("_Number", int, float)
Among = Sequence[ArrayLike | None] | None


class Mix(FixedOptions):
    """Reads several buffers and datasets as one, as for demonstrations beside play.

    Each batch has each source's share of rows, with the remainders drawn at random. The sources
    take turns, so any slice of a batch has about the same shares. `batch.source` holds each row's
    place in `sources`, and `batch.ids` its id there. Only the fields that are read must agree.

    Args:
        sources: The buffers and datasets. They may go on growing.
        weights: A number for each, of which only the ratios count. By default they are the sources'
            lengths at each draw.
        seed: A non-negative integer for the draws. The sources' own generators are not used.

    Raises:
        TypeError: A source is no buffer or dataset.
        ValueError: The weights are too few, too many, negative or all zero.

    Example:
        >>> from fastframes import Mix, ReplayBuffer
        >>> play, demonstrations = ReplayBuffer(100), ReplayBuffer(100)
        >>> ids = play.add_episode([0, 1, 2], [0, 0], [0, 0], terminated=False)
        >>> ids = demonstrations.add_episode([7, 8], [1], [1], terminated=True)
        >>> Mix([play, demonstrations], [1, 1]).sample(4).source.tolist()
        [0, 1, 0, 1]
    """

    __module__ = "fastframes"

    def __init__(
        self,
        sources: Iterable[Source],
        weights: ArrayLike | None = None,
        *,
        seed: int | None = None,
    ) -> None:
        if not isinstance(sources, list | tuple) and not hasattr(sources, "__next__"):
            kind = type(sources).__name__
            raise TypeError(f"sources must be a list of buffers and datasets, but is a {kind}")
        self._sources = tuple(sources)
        if not self._sources:
            raise ValueError("sources must have at least one buffer or dataset, but is empty")
        for number, source in enumerate(self._sources):
            if not isinstance(source, ReplayBuffer | Dataset):
                raise TypeError(
                    f"sources[{number}] must be a ReplayBuffer, a PrioritizedReplayBuffer or a "
                    f"Dataset, but is a {type(source).__name__}"
                )
        self._is_seeded = seed is not None
        self._mixer = _core.Mixer(random_state(seed), self._is_seeded)
        self._agreed, self._marks_open_ends = _Agreed(self._sources), False
        self.weights = weights

    @property
    def sources(self) -> tuple[Source, ...]:
        """The buffers and datasets, in the order that `batch.source` counts."""
        return self._sources

    @property
    def weights(self) -> tuple[float, ...] | None:
        """The sources' weights, or None for their lengths. It can be set, also while iterating."""
        return self._weights

    @weights.setter
    def weights(self, weights: ArrayLike | None) -> None:
        self._weights = None if weights is None else _checked(weights, len(self._sources))
        self._parts: dict[Any, Parts] = {}

    def sample(
        self,
        batch_size: int,
        *,
        beta: float | None = None,
        n_step: int | None = None,
        gamma: float | None = None,
        fields: Fields = None,
        offsets: Offsets = None,
        transform: Transforms = None,
        among: Among = None,
        out: Batch | None = None,
    ) -> Batch:
        """Draw each source's share of transitions, as its own `sample` would.

        Images may differ in size if a `Transform` crops them to the same.

        Args:
            batch_size: How many to draw in all.
            beta: For prioritized sources, the exponent of the weights: 0.4 by default. Each
                source's rows are weighed among themselves.
            n_step, gamma: By default those of the sources, which must then be the same in all.
            fields, offsets, transform, out: As in `ReplayBuffer.sample`.
            among: For each source, the ids or the mask to draw from, or None for all. By default a
                source's weight is then the number of those.

        Returns:
            A `Batch` of `batch_size` rows.

        Raises:
            ValueError: A source that has a weight is empty, or the fields that are read differ.
        """
        numbers = n_step, gamma, self._beta(beta)
        read = arguments.read_of_steps(self._agreed, *numbers, fields, offsets, transform)
        return self._sample(batch_size, read, among, out)

    def sample_sequences(
        self,
        batch_size: int,
        length: int,
        *,
        beta: float | None = None,
        boundary: str = "stop",
        next_obs: bool | Literal["last"] = True,
        n_step: int = 1,
        gamma: float | None = None,
        fields: Fields = None,
        transform: Transforms = None,
        among: Among = None,
        out: Batch | None = None,
    ) -> Batch:
        """Draw each source's share of sequences, as its own `sample_sequences` would.

        Args:
            batch_size, length, boundary, next_obs, n_step, fields, transform, out: As in
                `ReplayBuffer.sample_sequences`.
            beta, gamma, among: As in `sample`.

        Returns:
            A `Batch` whose arrays have the shape `(batch_size, length, ...)`.

        Raises:
            ValueError: A source has no sequence of this length, or as in `sample`.
        """
        numbers = n_step, gamma, self._beta(beta)
        read = arguments.read_of_sequences(
            self._agreed, length, boundary, next_obs, *numbers, fields, transform
        )
        return self._sample(batch_size, read, among, out)

    def batches(
        self,
        batch_size: int | None = None,
        *,
        sampler: None = None,
        epochs: None = None,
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
        among: Among = None,
    ) -> Batches:
        """Iterate over samples without end, decoded ahead on other threads.

        Args:
            batch_size, length, prefetch, device, rank, world_size, seed: As for a `ReplayBuffer`.
            beta, fields, offsets, boundary, next_obs, transform: As there too.
            n_step, gamma, among: As in `sample`.
            sampler, epochs: Refused, since a mix draws by weight, and its ids repeat.

        Returns:
            An iterator of `Batch` objects.

        Raises:
            ValueError: An argument is refused or out of range.
        """
        reason = "needs one buffer or dataset, since a Mix draws from its sources by weight"
        refuse_given(reason, sampler=sampler, epochs=epochs)
        self._beta(None if beta is None else 0)
        first = arguments.read_of_batches(length, boundary, next_obs, fields, offsets, transform)
        first, beta_now = first._replace(among=self._among(among)), arguments.schedule_of(beta)

        def read(beta: Callable[[], float] = beta_now) -> Read:
            steps = 1 if length and n_step is None else n_step
            return first.over(*arguments.horizon_of(self._agreed, steps, gamma), beta())

        world_size = integer("world_size", world_size)
        order = Order(
            read=read,
            start=self._start,
            generator=lambda: self._mixer,
            batch_size=integer("batch_size", batch_size),
            prefetch=integer("prefetch", prefetch, 0, MAX_PREFETCH),
            delivery=delivery_to(device),
            rank=integer("rank", rank, 0, world_size - 1),
            world_size=world_size,
            seed=None if seed is None else random_state(seed),
        )
        read(float)
        if all(source._content for source in self._sources):
            self._parts_for(first, order.delivery.makes_floats)
        identity = Identity(
            lambda: order.arguments() | {"weights": self._weights} | arguments_of(read(float)),
            lambda: [fingerprint(source._content, source._names) for source in self._sources],
        )
        return Batches(Samples(order), order.prefetch, identity)

    def __len__(self) -> int:
        return sum(map(len, self._sources))

    def __repr__(self) -> str:
        count = len(self._sources)
        weights = f", weights={list(self._weights)}" if self._weights else ""
        return f"<Mix: {len(self):,} transitions in {count} source{'s' * (count > 1)}{weights}>"

    def __reduce__(self) -> Any:
        state = self._mixer.random_state() if self._is_seeded else None
        return Mix, (self._sources, self._weights), {"draws": state}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["draws"] is not None:
            self._is_seeded, self._mixer = True, _core.Mixer(state["draws"], True)

    def _sample(self, count: int, read: Read, among: Among, out: Batch | None) -> Batch:
        count = integer("batch_size", count)
        if among is not None:
            read = read._replace(among=self._among(among))
        while True:
            parts = self._parts_for(read, False)
            given, tables = None if out is None else parts.selection.arrays_of(out), parts.tables()
            if arrays := parts.call(self._mixer, read, count, given, None):
                return parts.selection.finish(arrays, parts.translate(arrays, tables), out)
            self._marks_open_ends = True

    def _start(self, read: Read, count: Rows, delivery: Delivery, feed: _core.Feed) -> Parcel:
        assert isinstance(count, int)
        while True:
            parts = self._parts_for(read, delivery.makes_floats)
            parcel, tables = delivery.parcel(parts.selection, read.lead(count)), parts.tables()
            if pending := parts.call(self._mixer, read, count, parcel.out, feed):
                parcel.pending, parcel.texts = pending, parts.translate(pending.arrays(), tables)
                return parcel
            self._marks_open_ends = True

    def _parts_for(self, read: Read, leaves_floats: bool) -> Parts:
        """It keeps the last few."""
        known, wanted, marks = self._parts, read.wanted(leaves_floats), self._marks_open_ends
        key = wanted, marks, *[source._content for source in self._sources]
        if (parts := known.get(key)) is None:
            if len(known) >= 32:
                known.clear()
            sources = [(source._content, source._names) for source in self._sources]
            parts = known[key] = Parts(sources, self._weights, Wanted(*wanted), marks)
        return parts

    def _beta(self, beta: float | None) -> float:
        if beta is None:
            return DEFAULT_BETA
        if all(source._options.alpha is None for source in self._sources):
            raise ValueError("beta is given, but no source is a PrioritizedReplayBuffer")
        return real("beta", beta)

    def _among(self, among: Among) -> tuple[_core.Among | None, ...] | None:
        if among is None:
            return None
        count = len(self._sources)
        is_list = isinstance(among, list | tuple) and len(among) == count
        if not is_list or any(each is not None and np.isscalar(each) for each in among):
            raise ValueError(
                f"among must be a list with an entry for each of the {count} sources: its ids, a "
                "mask, or None for all"
            )
        return tuple(source._among(each) for source, each in zip(self._sources, among, strict=True))


class _Agreed:
    """The `n_step` and `gamma` that all sources have."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self._sources = sources

    @property
    def n_step(self) -> int:
        return _only("n_step", [source._options.n_step for source in self._sources])

    @property
    def gamma(self) -> float:
        return _only("gamma", [source._options.gamma for source in self._sources])


def _only(name: str, values: list[_Number]) -> _Number:
    if values.count(values[0]) != len(values):
        raise ValueError(
            f"the sources differ in {name}, with {values}: pass {name}= to this call, or set it on "
            "them"
        )
    return values[0]


def _checked(weights: ArrayLike, count: int) -> tuple[float, ...]:
    array = numeric_array("weights", weights)
    if array.shape != (count,):
        raise ValueError(f"weights has shape {array.shape}, but there are {count} sources")
    values = tuple(real("each of weights", value) for value in array.tolist())
    if not any(values):
        raise ValueError("weights are all zero, so nothing could be drawn")
    return values
