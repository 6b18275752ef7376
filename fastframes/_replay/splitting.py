"""The calls that buffers and datasets have for episodes and subsets."""

import contextlib
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastframes._replay.arguments import INT64_MAX, id_array, integer, random_state, real
from fastframes._replay.batch import Batch
from fastframes._replay.field_names import Fields, field_names
from fastframes._replay.reading import Reading

if TYPE_CHECKING:
    from fastframes._replay.dataset import Dataset

Ids = NDArray[np.int64]


class Splitting(Reading):
    _is_seeded: bool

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

    def subset(self, ids: ArrayLike) -> "Dataset":
        """Pick some transitions, without copying their frames.

        The subset keeps them whatever happens here later, and no return or sequence leaves it.

        Args:
            ids: An array of ids, or a list of episodes. Order and repeats do not matter.

        Returns:
            A `Dataset` of these transitions, under the same ids.

        Raises:
            KeyError: An id is not held.

        Example:
            >>> len(buffer.subset(buffer.episodes()[:1]))
            10
        """
        given: Any = ids
        is_episodes = isinstance(given, list) and given and np.ndim(given[0]) == 1
        wanted = np.unique(
            np.concatenate(list(map(id_array, given))) if is_episodes else id_array(ids)
        )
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
            ValueError: There are fewer than two episodes, or `fraction` is outside 0 to 1.
        """
        fraction, state = real("fraction", fraction, 1), random_state(0 if seed is None else seed)
        source = self._as_it_is_now()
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

    def _as_it_is_now(self) -> "Splitting":
        """The same content, which no other thread can change."""
        return self

    def _subset(self, ids: Ids, places: Ids) -> "Dataset":
        raise NotImplementedError
