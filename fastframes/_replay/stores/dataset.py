"""`Dataset`, and its base, from which datasets are cut. Each needs the other."""

import copy
import dataclasses
import io
import os
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastframes._paths import Pathlike, expanded
from fastframes._replay import _core
from fastframes._replay.batch.batch import Batch
from fastframes._replay.formats import files
from fastframes._replay.reading.among import chosen_ids
from fastframes._replay.reading.draws import mixed_seed
from fastframes._replay.reading.read import Ids
from fastframes._replay.reading.readable import Readable
from fastframes._replay.reading.selection import codes_held
from fastframes._replay.schema.content import Content, State
from fastframes._replay.schema.options import Options
from fastframes._replay.stores.opening import AS_DATASET, Gathered, OpenFiles, borrow
from fastframes._replay.stores.stats import collect_stats
from fastframes._support.arguments import id_array, integer, random_state, real


class Holder(Readable):
    """What buffers and datasets do as a whole: they are described, saved, and cut into datasets."""

    _seed: int  # counts only until there is content
    _is_seeded: bool

    def subset(self, ids: ArrayLike) -> "Dataset":
        """Pick some transitions, without copying their frames.

        The subset keeps them whatever happens here later, and no return or sequence leaves it.

        Its `ids` is an array, not a range. A subset of a buffer pickles with its frames.

        Args:
            ids: An array of ids, a list of episodes, or a boolean mask over `ids`. Order and
                repeats do not matter.

        Returns:
            A `Dataset` of these transitions, under the same ids.

        Raises:
            KeyError: An id is not held.

        Example:
            >>> len(buffer.subset(buffer.episodes()[:1]))
            10
        """
        wanted = chosen_ids("ids", ids, self.ids)
        return self._subset(wanted, self._places(wanted))

    def split(self, fraction: float, *, seed: int | None = None) -> tuple["Dataset", "Dataset"]:
        """Deal whole episodes at random into two subsets, as for training and validation.

        Args:
            fraction: The share of the episodes that the first gets. Unless that is 0 or 1, each
                subset gets at least one.
            seed: Picks one of the possible splits. None picks the same as 0, so every process and
                every run that has the same episodes splits them alike.

        Returns:
            Two `Dataset` objects.

        Raises:
            ValueError: There are fewer than two episodes, steps do not follow each other, or
                `fraction` is outside 0 to 1.
        """
        fraction, state = real("fraction", fraction, 1), random_state(0 if seed is None else seed)
        source = self._as_it_is_now()
        if source._content and source._content.core.has_shared_stream():
            raise ValueError(
                "split needs whole episodes, but step after step has an obs that is not the "
                "next_obs before it, with no end flag between, so neighbours would land on both "
                "sides. Give each environment its own stream= when you add, or use subset(ids)"
            )
        episodes = source.episodes()
        count = round(fraction * len(episodes))
        if 0 < fraction < 1:
            if len(episodes) < 2:
                raise ValueError(
                    f"splitting needs two episodes or more, but there are {len(episodes)}. "
                    "subset(ids) can cut one"
                )
            count = min(max(count, 1), len(episodes) - 1)
        order = np.random.default_rng(state).permutation(len(episodes))
        first, second = (
            source.subset(np.concatenate([np.empty(0, np.int64), *(episodes[i] for i in part)]))
            for part in np.split(order, [count])
        )
        return first, second

    def stats(self) -> dict[str, Any]:
        """Describe what is held, the stacks that were found, and where the bytes are.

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

    def save(self, path: Pathlike) -> None:
        """Write one file, with the frames still compressed. Other threads may add meanwhile.

        In the file of a subset, the ids count up from 0.

        A kill may leave a file `.NAME.*.tmp` beside it, except where Linux has `O_TMPFILE`.

        Args:
            path: The file to write. An earlier one is replaced only once the new one is whole.

        Raises:
            OSError: The file cannot be written.
            ValueError: A file that is not empty and not a fastframes file is in its place, or one
                that a `DatasetWriter` has open or has appended steps to.

        Example:
            >>> buffer.save("replay.ffrb")
            >>> len(ReplayBuffer.load("replay.ffrb")) == len(buffer)
            True
        """
        with files.replacing(path) as file:
            files.write(file, self._state())

    def _state(self) -> State:
        raise NotImplementedError

    def _as_it_is_now(self) -> "Holder":
        """The same content, which no other thread can change."""
        return self

    def _subset(self, ids: Ids, places: Ids) -> "Dataset":
        """`places` are the ids as the core has them."""
        options, content, seed = _read_only(self._options), None, None
        if self._content or ids.size:
            theirs = self._holding(ids)
            content, _ = _share(theirs, options, places)
            if self._is_seeded:  # The source's own draws go on as they would have.
                seed = mixed_seed(theirs.core.random_state(), len(ids), int(ids.sum()) % 2**63)
        return Dataset._of(options, content, ids, seed)


class Dataset(Holder):
    """Transitions that are only read: files that stay on disk, or a part of a buffer.

    Get one from `Dataset.open`, `convert`, `subset` or `split`. It is read as a `ReplayBuffer` is,
    and is also a map-style dataset for PyTorch's `DataLoader`. An opened dataset pickles as the
    paths of its files, so worker processes share one copy of the frames.

    Raises:
        TypeError: The class is called directly.

    Example:
        >>> import numpy as np
        >>> from fastframes import Dataset, ReplayBuffer
        >>> buffer, frames = ReplayBuffer(1000), np.zeros((11, 64, 64, 3), np.uint8)
        >>> for _ in range(5):
        ...     ids = buffer.add_episode(frames, np.arange(10), np.zeros(10), terminated=True)
        >>> buffer.save("demos.ffrb")
        >>> train, validation = Dataset.open("demos.ffrb").split(0.8, seed=0)
        >>> [len(batch) for batch in train.batches(16, epochs=1)]
        [16, 16, 8]
    """

    __module__ = "fastframes"

    _files: OpenFiles | None = None  # that it can be opened from again
    _reported = 0  # how many of its steps `open` and `refresh` have told of

    def __init__(self, *_: Any, **__: Any) -> None:
        raise TypeError("a Dataset comes from Dataset.open(path), or from subset or split")

    @classmethod
    def open(
        cls,
        path_or_paths: Pathlike | Iterable[Pathlike],
        *,
        n_step: int | None = None,
        gamma: float | None = None,
        threads: int | None = None,
        seed: int | None = None,
    ) -> "Dataset":
        """Open files of any size, also while they are written. Only their indexes are read now.

        Memory holds the rewards, about 35 more bytes a step, arrays under 256 bytes, and
        observations that take under 4 KiB for a whole chunk. Larger actions and extras are read
        from the file. The frames are mapped, so they show as shared memory in `top` and count
        against `ulimit -v`. To survive a file that is cut short, reading installs a handler for
        `SIGBUS`, which passes on signals of any other cause.

        Folders within a folder are not searched. A file of fastframes 0.1 has no separate index, so
        it is read whole. To upgrade it, run `Dataset.open(old).save(new)`.

        Args:
            path_or_paths: A file, a folder, or a list of those, with the same shapes, keys and
                dtypes. One file keeps its ids. Otherwise they count up from 0 through the files in
                turn, and a folder's go by their names. A folder may still be empty.
            n_step: How many steps a return sums. By default it is the first file's.
            gamma: The discount factor. By default it is the first file's.
            threads: The most threads to decode with.
            seed: A non-negative integer for the draws.

        Returns:
            A dataset of all their transitions.

        Raises:
            OSError: A file cannot be read.
            ValueError: A file is damaged, is too new, holds a `StepBuffer`, or does not match
                those before it. Or a folder has only files of other kinds.
        """
        listed: Any = path_or_paths
        if isinstance(listed, str | bytes | os.PathLike):
            listed = [listed]
        paths = [os.path.abspath(expanded(path)) for path in listed]
        if not paths:
            raise ValueError("there is no file to open: the list of paths is empty")
        given = {"n_step": n_step, "gamma": gamma}
        changes: dict[str, Any] = {
            name: value for name, value in given.items() if value is not None
        }
        is_one_file = len(paths) == 1 and not os.path.isdir(paths[0])
        opened, found = OpenFiles(paths, changes | {"threads": threads}, is_one_file), Gathered()
        opened.open(found)
        return cls._of_files(opened, found, seed)

    def refresh(self) -> Ids:
        """Take in what has been published since, and the new files of a folder.

        Earlier ids keep their meaning. Later draws see the new ones, also those of a `Mix` or of an
        iterator, and an epoch does from the next on. It takes no lock that a writer waits for.

        Returns:
            The new ids, which follow the earlier ones.

        Raises:
            OSError: A file cannot be read.
            ValueError: A file is damaged, was replaced, or does not match the others. The other
                files' steps are taken all the same. Or this dataset is a subset.
        """
        if self._files is None or self._names is not None:
            raise ValueError(
                "a subset has the transitions that it was given, and cannot grow: refresh the "
                "dataset that Dataset.open returned, and pass `among` to draw from a part of it"
            )
        with self._files.guard.lock:
            found = Gathered(self._options, self._content)
            try:
                self._files.refresh(found)
            finally:
                if found.content and not self._content:
                    found.content.core.seed(self._seed, self._is_seeded)
                    self._content = found.content
            ids = self.ids[self._reported :]
            self._reported += len(ids)
        return np.arange(ids[0], ids[-1] + 1, dtype=np.int64) if len(ids) else np.empty(0, np.int64)

    @property
    def metadata(self) -> dict[str, Any]:
        """A copy of what the file says about its data. Of several files, the keys that agree."""
        return copy.deepcopy(self._options.metadata)

    @property
    def ids(self) -> range | Ids:  # type: ignore[override]
        """The ids held, ascending: a range or, for a subset, a read-only array."""
        return super().ids if self._names is None else self._names

    def __getitem__(self, index: int) -> Batch:
        """The transition at this place among `ids`, with no axis for rows."""
        return self._at(integer("index", index, -len(self) - 2**32))

    def __getitems__(self, indexes: Sequence[int]) -> Batch:
        """The transitions at these places. A `DataLoader` calls it once for each batch."""
        return self._at(indexes)

    def __repr__(self) -> str:
        count = len(self._files or ())
        source = f" from {count:,} file{'s' * (count > 1)}" if count else ""
        horizon = f"n_step={self.n_step}, gamma={self.gamma}"
        return f"<Dataset: {len(self):,} transitions{source}, {horizon}>"

    def __getstate__(self) -> dict[str, Any]:
        """The paths of its files or, if it has none, the bytes of one."""
        if self._files is None:
            files.write(file := io.BytesIO(), self._state())
            source: dict[str, Any] = {"source": file.getvalue()}
        else:
            with self._files.guard.lock:
                source = self._files.described()
        draws = self._content.core.random_state() if self._content else self._seed
        options = {name: getattr(self._options, name) for name in ("n_step", "gamma", "threads")}
        return source | {
            "ids": self._names,
            "options": options,
            "draws": draws if self._is_seeded else None,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        source, ids, options = state["source"], state["ids"], state["options"]
        if isinstance(source, bytes):
            saved = files.read(io.BytesIO(source), "the pickled dataset", **options)
            made = Dataset._of(saved.options, saved.content, ids, None)
        else:
            found = Gathered()
            made = Dataset._of_files(OpenFiles.reopened(state, options, found), found, None)
            made = made if ids is None else made.subset(ids)
        vars(self).update(vars(made))
        if state["draws"] is not None:
            self._seed, self._is_seeded = state["draws"], True
            if self._content:
                self._content.core.seed(self._seed, True)

    @classmethod
    def _of_files(cls, opened: OpenFiles, found: Gathered, seed: int | None) -> "Dataset":
        assert found.options
        dataset = cls._of(found.options, found.content, None, seed)
        dataset._files, dataset._reported = opened, len(dataset)
        return dataset

    @classmethod
    def _of(
        cls, options: Options, content: Content | None, names: Ids | None, seed: int | None
    ) -> "Dataset":
        dataset = cls.__new__(cls)
        dataset._options, dataset._content, dataset._names = options, content, names
        if names is not None:
            names.flags.writeable = False
        Dataset.seed(dataset, seed)
        return dataset

    def _state(self) -> State:
        options = dataclasses.replace(self._options, capacity=_core.MAX_HELD)
        return State(options, random_state(None), self._is_seeded, self._content)

    def _at(self, indexes: Any) -> Batch:
        places, count = id_array(indexes), len(self)
        if (outside := places[(places < -count) | (places >= count)]).size:
            raise IndexError(f"index {outside[0]} is outside a dataset of {count} transitions")
        places, ids = places % max(count, 1), self.ids
        return self.get(places + ids.start if isinstance(ids, range) else ids[places])

    def _subset(self, ids: Ids, places: Ids) -> "Dataset":
        subset = super()._subset(ids, places)
        subset._files = self._files
        return subset


def dataset_of(state: State) -> Dataset:
    """Whatever a file holds, also a `StepBuffer`'s steps, for `inspect`."""
    return Dataset._of(state.options, state.content, None, 0)


def copy_of(source: Holder) -> Dataset:
    """All that a buffer holds at one instant, with its ids and its random state."""
    options, theirs = _read_only(source._options), source._holding()
    content, ids = _share(theirs, options, None)
    same = Dataset._of(options, content, ids, 0 if source._is_seeded else None)
    content.core.seed(theirs.core.random_state(), source._is_seeded)
    return same


def _read_only(options: Options) -> Options:
    return dataclasses.replace(options, **AS_DATASET, spill=None)


def _share(theirs: Content, options: Options, places: Ids | None) -> tuple[Content, Ids]:
    """The content of a subset, and its places. Without `places`, it has all."""
    own, table = files.empty_content(theirs.schema.description, options), theirs.schema.table()
    taken = borrow(own, theirs, places, is_only_source=True)
    own.schema.learn(table.texts_of(codes_held(*own)) if table else [])
    return own, taken
