"""`PrioritizedReplayBuffer`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastframes._paths import Pathlike
from fastframes._replay.arguments import id_array, real
from fastframes._replay.batch import Batch
from fastframes._replay.buffer import CLASSES, ReplayBuffer
from fastframes._replay.field_names import Fields, Offsets
from fastframes._replay.reading import DEFAULT_BETA
from fastframes._replay.slots import control, numeric_array, per_id

_PRIORITIES = control("priorities", np.float64)


class PrioritizedReplayBuffer(ReplayBuffer):
    """A `ReplayBuffer` that draws in proportion to `priority ** alpha`.

    Priority zero is never drawn, and a new transition gets the largest seen. A batch's `weight` is
    the importance weight over the largest in the batch.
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
        alpha = real("alpha", vars(self).pop("alpha", alpha))  # A subclass may have set it.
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
        return float(self._option("alpha"))

    @alpha.setter
    def alpha(self, value: float) -> None:
        if "_options" in vars(self) and value != self.alpha:
            raise AttributeError(
                f"alpha is {self.alpha}, and cannot be set. For another, make a new "
                "PrioritizedReplayBuffer and `extend` it with this one"
            )
        self._set_option("alpha", real("alpha", value))

    def sample(
        self,
        batch_size: int,
        *,
        beta: float = DEFAULT_BETA,
        n_step: int | None = None,
        gamma: float | None = None,
        fields: Fields = None,
        offsets: Offsets = None,
        out: Batch | None = None,
    ) -> Batch:
        """Draw transitions by priority, with replacement."""
        return self._sample(batch_size, n_step, gamma, real("beta", beta), fields, offsets, out)

    def sample_sequences(
        self,
        batch_size: int,
        length: int,
        *,
        beta: float = DEFAULT_BETA,
        boundary: str = "stop",
        next_obs: bool = True,
        fields: Fields = None,
        out: Batch | None = None,
    ) -> Batch:
        """Draw sequences by the priority of their first step."""
        beta = real("beta", beta)
        return self._sample_sequences(batch_size, length, boundary, next_obs, beta, fields, out)

    def priorities(self, ids: ArrayLike) -> NDArray[np.float64]:
        """The priorities of these ids, in their shape. One that is not held raises `KeyError`."""
        wanted = id_array(ids)
        if not wanted.size:
            return np.empty(wanted.shape)
        return self._holding(wanted).core.priorities(wanted).reshape(wanted.shape)

    def update_priorities(self, ids: ArrayLike, priorities: ArrayLike) -> None:
        """Set priorities. Ids not held are ignored, and of repeated ids the last wins."""
        wanted, given = id_array(ids), numeric_array("priorities", priorities)
        if given.shape == (*wanted.shape, 1):
            given = given[..., 0]
        values = np.array(per_id(_PRIORITIES, given, wanted.shape), order="C")
        if self._content:
            self._content.core.update_priorities(wanted, values)
        elif (bad := values[~np.isfinite(values) | (values < 0)]).size:
            raise ValueError(f"a priority must be finite and not negative, but one is {bad[0]}")


CLASSES[True] = PrioritizedReplayBuffer
