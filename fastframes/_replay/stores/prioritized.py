"""`PrioritizedReplayBuffer`."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastframes._paths import Pathlike
from fastframes._replay.batch.batch import Batch
from fastframes._replay.reading.arguments import DEFAULT_BETA, read_of_sequences, read_of_steps
from fastframes._replay.reading.field_names import Fields, Offsets
from fastframes._replay.reading.forms import Transforms
from fastframes._replay.schema.slots import control, numeric_array, per_id
from fastframes._replay.stores.buffer import CLASSES, ReplayBuffer
from fastframes._support.arguments import real

_PRIORITIES = control("priorities", np.float64)


class PrioritizedReplayBuffer(ReplayBuffer):
    """A `ReplayBuffer` that draws each transition in proportion to `priority ** alpha`.

    A step that is added without a priority gets the largest seen. Priority zero is never drawn.

    The largest seen is 1 at first and after `clear`. Only `priority ** alpha` is stored, so `alpha`
    cannot be set.

    Args:
        capacity: The most transitions to hold.
        alpha: The power that priorities are raised to. With 0, draws are uniform.
        stack_size, stack_axis, dtypes, codec, n_step, gamma, max_bytes, spill, threads, seed: As
            for a `ReplayBuffer`.

    Raises:
        TypeError: An argument has the wrong type.
        ValueError: An argument is out of range.

    Example:
        >>> from fastframes import PrioritizedReplayBuffer
        >>> buffer = PrioritizedReplayBuffer(1000, seed=0)
        >>> ids = buffer.add_episode([0, 1, 2, 3], [0, 0, 0], [1, 1, 1], terminated=True)
        >>> buffer.update_priorities(ids, [0, 5, 0])
        >>> buffer.sample(4, beta=0.4).ids.tolist()
        [1, 1, 1, 1]
    """

    __module__ = "fastframes"

    def __init__(
        self,
        capacity: int,
        *,
        alpha: float = 0.6,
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
        alpha = real("alpha", alpha)
        super().__init__(
            capacity,
            stack_size=stack_size,
            stack_axis=stack_axis,
            dtypes=dtypes,
            codec=codec,
            n_step=n_step,
            gamma=gamma,
            max_bytes=max_bytes,
            spill=spill,
            threads=threads,
            seed=seed,
        )
        self._options.alpha = alpha

    @property
    def alpha(self) -> float:
        """The power that priorities are raised to. It is fixed when the buffer is made."""
        return self._options.alpha or 0.0

    @alpha.setter
    def alpha(self, value: float) -> None:
        if value != self.alpha:
            raise AttributeError(
                f"alpha is {self.alpha}, and cannot be set. For another, make a new "
                "PrioritizedReplayBuffer and `extend` it with this one"
            )

    def sample(
        self,
        batch_size: int,
        *,
        beta: float = DEFAULT_BETA,
        n_step: int | None = None,
        gamma: float | None = None,
        fields: Fields = None,
        offsets: Offsets = None,
        transform: Transforms = None,
        among: ArrayLike | None = None,
        out: Batch | None = None,
    ) -> Batch:
        """Draw transitions by priority, with replacement.

        Args:
            batch_size: How many to draw.
            beta: The exponent of the weights. For a probability `P`, `batch.weight` is `P ** -beta`
                over the largest such value in the batch.
            n_step, gamma, fields, offsets, transform, among, out: As in `ReplayBuffer.sample`.

        Returns:
            A `Batch` of `batch_size` rows.

        Raises:
            ValueError: The buffer is empty, or every priority is zero.
        """
        beta = real("beta", beta)
        read = read_of_steps(self._options, n_step, gamma, beta, fields, offsets, transform)
        return self._sample(batch_size, read, among, out)

    def sample_sequences(
        self,
        batch_size: int,
        length: int,
        *,
        beta: float = DEFAULT_BETA,
        boundary: str = "stop",
        next_obs: bool | Literal["last"] = True,
        n_step: int = 1,
        gamma: float | None = None,
        fields: Fields = None,
        transform: Transforms = None,
        among: ArrayLike | None = None,
        out: Batch | None = None,
    ) -> Batch:
        """Draw runs of consecutive steps, by the priority of their first step.

        Args:
            batch_size: How many sequences to draw.
            length: The steps in each.
            beta: As in `sample`. A sequence's weight is repeated along it, and is 0 on padding.
            boundary, next_obs, n_step, gamma, fields, transform, among, out: As in
                `ReplayBuffer.sample_sequences`.

        Returns:
            A `Batch` whose arrays have the shape `(batch_size, length, ...)`.

        Raises:
            ValueError: No sequence of this length is held with a priority above zero.
        """
        numbers = n_step, gamma, real("beta", beta)
        read = read_of_sequences(
            self._options, length, boundary, next_obs, *numbers, fields, transform
        )
        return self._sample(batch_size, read, among, out)

    def priorities(self, ids: ArrayLike) -> NDArray[np.float64]:
        """Read priorities, to about 13 digits. With `alpha=0`, all but 0 read as 1.

        Args:
            ids: An array of ids, of any shape.

        Returns:
            Their priorities, in the same shape.

        Raises:
            KeyError: An id is not held.
        """
        wanted = self._whole_ids(ids)
        if not wanted.size:
            return np.empty(wanted.shape)
        return self._holding(wanted).core.priorities(wanted).reshape(wanted.shape)

    def update_priorities(self, ids: ArrayLike, priorities: ArrayLike) -> None:
        """Set priorities, such as the absolute TD errors of a batch. No epsilon is added.

        Args:
            ids: The transitions. Ids that are not held are ignored, and of repeats the last wins.
            priorities: One for each id, or one for all. A last axis of 1 is accepted.

        Raises:
            ValueError: A priority is negative, not finite, or over 1e290 when raised to `alpha`.
                None of the call's priorities is then stored.
        """
        wanted, given = self._whole_ids(ids), numeric_array("priorities", priorities)
        if given.shape == (*wanted.shape, 1):
            given = given[..., 0]
        values = np.array(per_id(_PRIORITIES, given, wanted.shape), order="C")
        if self._content:
            self._content.core.update_priorities(wanted, values)
        elif (bad := values[~np.isfinite(values) | (values < 0)]).size:
            raise ValueError(f"a priority must be finite and not negative, but one is {bad[0]}")

    def reset_priorities(self) -> None:
        """Give every transition the priority 1, as when a network is reset.

        That includes those with priority zero. 1 is then also the largest seen.
        """
        if self._content:
            self._content.core.reset_priorities()


CLASSES[True] = PrioritizedReplayBuffer
