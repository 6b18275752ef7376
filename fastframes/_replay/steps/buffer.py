"""`StepBuffer`, which keeps its steps in a `FrameStore`."""

import contextlib
import dataclasses
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastframes._paths import Pathlike
from fastframes._replay.reading.forms import Transforms, transform_list
from fastframes._replay.reading.iterator import Batches
from fastframes._replay.schema.options import FixedOptions
from fastframes._replay.schema.slots import batch_length, control, numeric_array
from fastframes._replay.schema.texts import is_text
from fastframes._replay.steps.layout import NO_IMAGE, StepLayout, key_of
from fastframes._replay.steps.starts import Starts
from fastframes._replay.stores.frames import FrameStore
from fastframes._replay.stores.keeper import Keeper
from fastframes._support import bfloat16, trees
from fastframes._support.arguments import integer
from fastframes._support.locks import Guard

_STREAMS, _MASK = control("streams", np.int64), control("mask", np.bool_)
_BATCH_OPTIONS = {"sampler", "among", "epochs", "prefetch", "device", "rank", "world_size", "seed"}


class StepBuffer(FixedOptions):
    """Holds the newest `capacity` steps, for world models that learn from long sequences.

    A step is a dict with an `is_first` key, and has no `next_obs`. Its images are compressed and
    cannot be changed. Its other keys, such as latents, can be written back.

    Args:
        capacity: The most steps to hold.
        dtypes: A dict that fixes the dtypes of some keys, such as `{"latent": "float16"}`.
        codec: The codec of all images, or a dict by key. Naming a key there makes it an image or,
            with "none", an ordinary key.
        max_bytes, spill, threads, seed: As for a `ReplayBuffer`.

    Raises:
        TypeError: An argument has the wrong type.
        ValueError: An argument is out of range.

    Example:
        >>> import numpy as np
        >>> from fastframes import StepBuffer
        >>> buffer, image = StepBuffer(1_000_000), np.zeros((64, 64, 3), np.uint8)
        >>> for time in range(100):
        ...     id = buffer.add({"image": image, "is_first": time == 0, "latent": np.zeros(8)})
        >>> batch = buffer.sample(4, 16)
        >>> batch["image"].shape
        (4, 16, 64, 64, 3)
    """

    __module__ = "fastframes"

    _layout: StepLayout | None

    def __init__(
        self,
        capacity: int,
        *,
        dtypes: Any = None,
        codec: Any = "delta",
        max_bytes: int | None = None,
        spill: Pathlike | None = None,
        threads: int | None = None,
        seed: int | None = None,
    ) -> None:
        if dtypes is not None and not isinstance(dtypes, Mapping):
            raise TypeError(f'dtypes must be a dict such as {{"deter": "float16"}}, not {dtypes!r}')
        options: dict[str, Any] = {"max_bytes": max_bytes, "spill": spill, "threads": threads}
        typed = {"extras": dtypes} if dtypes else None
        self._adopt(FrameStore(capacity, dtypes=typed, codec=codec, seed=seed, **options))

    def add(self, step: Mapping[Any, Any], *, stream: int = 0) -> int:
        """Add the next step of one environment.

        Args:
            step: A dict with `is_first`. The first add fixes its keys, shapes and dtypes.
            stream: A non-negative integer that names the environment, if there are several.

        Returns:
            The step's id.

        Raises:
            TypeError: `step` is no dict, or a value is neither numeric nor text.
            ValueError: A key or shape differs from the first add's, or a cast would change a value.
        """
        if self._layout and self._starts.has_begun(stream):
            try:
                return self._frames.add(*self._layout.leaves(step), stream)
            except (ValueError, TypeError):  # The longer way says what is wrong.
                pass
        rows = trees.convert("step", _checked(step), _as_row)
        return int(self.add_batch(rows, streams=stream)[0])

    def add_batch(
        self,
        steps: Mapping[Any, Any],
        *,
        streams: ArrayLike | None = None,
        mask: ArrayLike | None = None,
    ) -> NDArray[np.int64]:
        """Add a step for each row. Either all are added, or none, with the errors of `add`.

        Args:
            steps: A dict like a step, whose values have a first axis of rows.
            streams: Each row's stream. By default row `i` is stream `i`. `streams=0` adds a run of
                consecutive steps. A run without `streams` is refused.
            mask: False for the rows to leave out.

        Returns:
            The id of each row, or -1 where `mask` is false.
        """
        steps = dict(_checked(steps).items())
        with self._guard.lock, _in_our_words():
            layout = self._layout or self._first_layout(steps)
            layout.check_known(steps)
            if missing := [name for name in layout.names if name not in steps]:
                raise ValueError(f"the step lacks the keys {missing}, which the first one had")
            count = batch_length("step['is_first']", steps["is_first"])
            if (shape := tuple(np.shape(steps["is_first"])[1:])) not in ((), (1,)):
                raise ValueError(
                    f"a step's is_first must be one flag, but has the shape {shape}. Use add_batch "
                    f"for a step of several environments, with one axis of rows"
                )
            names = _STREAMS.convert(np.arange(count) if streams is None else streams, (count,))
            kept = np.ones(count, bool) if mask is None else _MASK.convert(mask, (count,))
            images, rest = layout.split(steps)
            for path in layout.images:
                if key_of(path) not in images:
                    raise ValueError(f"{trees.label('step', path)} is missing")
            for key, array in images.items():
                if array.shape[:1] != (count,):
                    raise ValueError(f"next_obs[{key!r}] must have {count} rows, as is_first has")
            self._starts.check(steps, names, kept, are_named=streams is not None)
            ids = self._frames.add_batch(images, names, columns=rest, mask=kept)
            self._layout = layout if len(self._frames) else None
            self._starts.note(steps, names, kept)
        return ids

    def sample(
        self,
        batch_size: int,
        length: int,
        *,
        keys: Iterable[Any] | None = None,
        transform: Transforms = None,
        among: ArrayLike | None = None,
    ) -> dict[Any, Any]:
        """Draw sequences uniformly. They run along a stream, across the ends of episodes.

        Args:
            batch_size: How many sequences to draw.
            length: The steps in each.
            keys: The keys to read. By default all are read.
            transform: A `Transform` for every image, or a dict of them by key.
            among: The ids at which a sequence may start, or a boolean mask over `ids`.

        Returns:
            A dict of those keys and "ids", each with the shape `(batch_size, length, ...)`.

        Raises:
            KeyError: A key is unknown.
            ValueError: No stream has `length` steps.
        """
        options = self._reading(keys, transform)
        options |= {"boundary": "cross", "among": among}
        return self._filled().join(self._frames.sample_sequences(batch_size, length, **options))

    def get(
        self,
        starts: ArrayLike,
        length: int,
        *,
        keys: Iterable[Any] | None = None,
        transform: Transforms = None,
    ) -> dict[Any, Any]:
        """Read the sequences that start at these ids, as for a queue of the newest steps.

        Args:
            starts: An array of ids, of any shape.
            length, keys, transform: As in `sample`.

        Returns:
            A dict of those keys and "ids", each with the shape `(*starts.shape, length, ...)`.

        Raises:
            KeyError: An id is not held, or a key is unknown.
            ValueError: A stream has fewer than `length` steps from its start on.

        Example:
            >>> buffer.get([10, 50], 3)["ids"].tolist()
            [[10, 11, 12], [50, 51, 52]]
        """
        options = self._reading(keys, transform)
        return self._filled().join(self._frames.get_sequences(starts, length, **options))

    def batches(
        self,
        batch_size: int | None = None,
        length: int | None = None,
        *,
        keys: Iterable[Any] | None = None,
        transform: Transforms = None,
        **options: Any,
    ) -> "StepBatches":
        """Iterate over what `sample` gives, decoded ahead on other threads.

        Args:
            batch_size, length, keys, transform: As in `sample`.
            **options: `sampler`, `among`, `epochs`, `prefetch`, `device`, `rank`, `world_size` and
                `seed`, as in `ReplayBuffer.batches`.

        Returns:
            An iterator of dicts, with `close`, `state_dict` and `load_state_dict` as there.

        Raises:
            ValueError: Nothing has been added yet.
        """
        for name in options.keys() - _BATCH_OPTIONS:
            raise TypeError(f"StepBuffer.batches has no option {name!r}")
        options |= self._reading(keys, transform)
        options |= {"length": integer("length", length), "boundary": "cross"}
        return StepBatches(self._frames.batches(batch_size, **options), self._filled())

    def update(self, ids: ArrayLike, values: Mapping[Any, Any]) -> None:
        """Overwrite some keys of held steps.

        Args:
            ids: The steps, such as `batch["ids"]`. Ids that are not held are ignored.
            values: A dict with a value for each id under each key to overwrite.

        Raises:
            ValueError: A key is unknown or an image, or a value does not fit.

        Example:
            >>> buffer.update(batch["ids"], {"latent": np.ones((4, 16, 8))})
        """
        layout = self._filled()
        given = {key: value for key, value in _checked(values).items() if key != "ids"}
        layout.check_known(given)
        if fixed := [path for path in trees.paths(given) if path in layout.images]:
            raise ValueError(
                f"{trees.label('step', fixed[0])} is compressed as an image, so it cannot be "
                f"updated. To make it an ordinary key, give it the codec 'none'"
            )
        with _in_our_words():
            self._frames.update(ids, extras=given)

    @property
    def ids(self) -> range:
        """The ids held. They count up from 0 over all streams, and are never reused."""
        return self._frames.ids

    @property
    def nbytes(self) -> int:
        """The bytes that the content takes, which `max_bytes` limits."""
        return self._frames.nbytes

    def __len__(self) -> int:
        return len(self._frames)

    def __repr__(self) -> str:
        capacity = self._frames.capacity
        return f"<StepBuffer: {len(self):,} of {capacity:,} steps, {self.nbytes:,} bytes>"

    def save(self, path: Pathlike) -> None:
        """Write one file, with the images still compressed.

        Args:
            path: The file to write. An earlier one is replaced only once the new one is whole.

        Raises:
            OSError: The file cannot be written.
            ValueError: A file that is not empty and not a fastframes file is in its place, or one
                that a `DatasetWriter` has open or has appended steps to.
        """
        self._frames.save(path)

    @classmethod
    def load(cls, path: Pathlike, *, spill: Pathlike | None = None) -> "StepBuffer":
        """Read a saved `StepBuffer`. No code from the file is run.

        Args:
            path: A file that `StepBuffer.save` wrote.
            spill: A folder in which to keep the images.

        Returns:
            A buffer that goes on as the saved one would have.

        Raises:
            OSError: The file cannot be read.
            ValueError: The file is damaged or too new, or holds a `ReplayBuffer`.
        """
        buffer = FrameStore.load(path, spill=spill)
        if buffer.schema and not buffer.schema.holds_steps:
            raise ValueError(f"the file {str(path)!r} holds a ReplayBuffer, and not a StepBuffer")
        steps = cls.__new__(cls)
        steps._adopt(buffer)
        return steps

    def __getstate__(self) -> FrameStore:
        return self._frames

    def __setstate__(self, buffer: Keeper) -> None:
        self._adopt(FrameStore.of(buffer))

    def _adopt(self, buffer: FrameStore) -> None:
        self._frames, self._guard, self._given = buffer, Guard(), buffer.options
        self._layout, streams = None, []
        if schema := buffer.schema:
            paths = [tuple(json.loads(key)) for key in schema.obs if key != NO_IMAGE]
            self._layout = StepLayout(paths, schema.extras)
            streams = np.unique(buffer.get(buffer.ids, fields=["action"]).action).tolist()
        self._starts = Starts(streams)
        self._transforms: tuple[Any, Any] = None, None  # the last that were asked for, and fitted

    def _first_layout(self, steps: dict[Any, Any]) -> StepLayout:
        """Also turn the options, which name a step's keys, into those of the buffer."""
        codec, dtypes = self._given.codec, (self._given.dtypes or {}).get("extras")
        given = trees.paths(steps)
        for option, tree in (
            ("codec", None if isinstance(codec, str) else codec),
            ("dtypes", dtypes),
        ):
            for wanted in trees.paths(tree):
                if not any(path[: len(wanted)] == wanted for path in given):
                    raise ValueError(
                        f"{option} names {trees.label('step', wanted)}, which is not given"
                    )
        layout = StepLayout.of_rows(steps, codec)

        def of_images(tree: Any) -> dict[str, Any]:
            return {key_of(p): name for p in layout.images if (name := trees.lookup(tree, p))}

        rest = trees.convert("", layout.split(steps)[1], lambda path, _: trees.lookup(dtypes, path))
        self._frames.options = dataclasses.replace(
            self._given, codec=of_images(codec), dtypes={"obs": of_images(dtypes), "extras": rest}
        )
        return layout

    def _reading(self, keys: Iterable[Any] | None, transform: Transforms) -> dict[str, Any]:
        """The store's `fields` and `transform` for these."""
        layout, schema = self._filled(), self._frames.schema
        fields = layout.fields(keys)
        if transform is None or schema is None:
            return {"fields": fields, "transform": None}
        if isinstance(transform, Mapping):  # A step's keys may be numbers.
            transform = {(k,) if isinstance(k, int) else k: t for k, t in transform.items()}
        key = transform_list(transform), tuple(fields)
        if (known := self._transforms)[0] != key:
            known = self._transforms = key, layout.transforms(key[0], fields, schema)
        return {"fields": fields, "transform": known[1]}

    def _filled(self) -> StepLayout:
        if self._layout is None:
            raise ValueError("the buffer is empty: add to it first")
        return self._layout


class StepBatches:
    """The iterator of `StepBuffer.batches`. Dropping it stops its threads."""

    def __init__(self, batches: Batches, layout: StepLayout) -> None:
        self._batches, self._layout, self.close = batches, layout, batches.close
        self.state_dict, self.load_state_dict = batches.state_dict, batches.load_state_dict

    def __iter__(self) -> "StepBatches":
        iter(self._batches)
        return self

    def __next__(self) -> dict[Any, Any]:
        return self._layout.join(next(self._batches))


def _checked(step: Any) -> Mapping[Any, Any]:
    if not isinstance(step, Mapping):
        raise TypeError(f"a step must be a dict, but is {type(step).__name__}")
    return step


def _as_row(path: trees.Path, value: Any) -> Any:
    if bfloat16.is_type_of(value):
        return value[None]
    if is_text(value):
        return np.asarray(value, object)[None]
    return numeric_array(trees.label("step", path), value)[None]


@contextlib.contextmanager
def _in_our_words() -> Iterator[None]:
    """The buffer's errors speak of `obs` and `extras`, which this class's users never see."""

    def image(match: re.Match[str]) -> str:
        return trees.label("step", tuple(json.loads(match[1])))

    try:
        yield
    except (ValueError, TypeError) as error:
        message = re.sub(r"(?:next_)?obs\['(\[[^\\']*?\])'\]", image, str(error))
        raise type(error)(re.sub(r"\bextras\b", "step", message)) from None
