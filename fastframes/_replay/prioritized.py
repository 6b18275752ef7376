"""`PrioritizedReplayBuffer`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastframes._replay.arguments import id_array, real
from fastframes._replay.batch import Batch
from fastframes._replay.buffer import ReplayBuffer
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
            threads=threads,
            seed=seed,
        )
        self._options.alpha = alpha

    def sample(
        self,
        batch_size: int,
        *,
        beta: float = 0.4,
        n_step: int | None = None,
        gamma: float | None = None,
        out: Batch | None = None,
    ) -> Batch:
        """Draw transitions by priority, with replacement."""
        return self._sample(batch_size, n_step, gamma, real("beta", beta), out)

    def sample_sequences(
        self,
        batch_size: int,
        length: int,
        *,
        beta: float = 0.4,
        boundary: str = "stop",
        next_obs: bool = True,
        out: Batch | None = None,
    ) -> Batch:
        """Draw sequences by the priority of their first step."""
        beta = real("beta", beta)
        return self._sample_sequences(batch_size, length, boundary, next_obs, beta, out)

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
