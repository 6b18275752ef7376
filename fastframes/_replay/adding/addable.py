"""The adds that a buffer and a writer have in common."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastframes._replay.adding import episodes, row_counts
from fastframes._replay.adding.growing import AnyCore, Growing, add_rows
from fastframes._replay.schema.schema import Schema


class Addable(Growing):
    """Takes transitions."""

    def add(
        self,
        obs: Any,
        action: Any,
        reward: ArrayLike,
        next_obs: Any,
        terminated: Any,
        truncated: Any = False,
        *,
        stream: int = 0,
        extras: Any = None,
        priority: float | None = None,
        discount: float | None = None,
    ) -> int:
        """Add one step.

        A text is a `str`, or a list or an array of them. It costs each step 8 bytes, and is empty
        where a sequence is padded. A flag may have a last axis of length 1.

        Args:
            obs: An array, a scalar, `LazyFrames`, a tensor or a text, or a dict or tuple of those.
            action: The same kinds of value, or None.
            reward: A finite number, or an array of several. It is stored as float32.
            next_obs: The true next observation, also at the end of an episode.
            terminated: Whether the episode reached an end state, which has no value.
            truncated: Whether the episode was cut short, as by a time limit.
            stream: A non-negative integer that names the environment, if there are several.
            extras: Whatever else goes with the step, in the forms that `action` may have.
            priority: The step's priority, for a prioritized buffer or a writer.
            discount: The environment's own factor from 0 to 1 for what follows, as in dm_env.

        Returns:
            The step's id.

        Raises:
            TypeError: A value is neither numeric nor text.
            ValueError: A shape or key differs from the first add's, a cast would change a value, or
                an observation is over 256 MiB. Or `obs` is given as `next_obs` too, step after
                step, though it changes.
            OSError: The `spill` folder can take no more.

        Example:
            >>> buffer.add(frames[0], 3, 1.0, frames[1], terminated=False)
            10
        """
        if priority is not None:
            self._require_priorities("priority")
        content = self._content
        if content is None:
            rest = terminated, truncated, stream, priority, discount
            return self._add_first(obs, next_obs, reward, action, extras, rest)
        schema, core = content.schema, content.core
        if schema.is_flat and extras is None:  # Flattening would be a twentieth of the call.
            return core.add(
                (obs, next_obs, reward, action, terminated, truncated, stream, priority, discount)
            )
        with schema.changing():
            self._prune_texts()
            values = schema.flatten(obs, next_obs, reward, action, extras)
            return core.add((*values, terminated, truncated, stream, priority, discount))

    def _add_first(
        self, obs: Any, next_obs: Any, reward: Any, action: Any, extras: Any, rest: tuple[Any, ...]
    ) -> int:
        """Apart from `add`, where a closure would cost every call a cell for each argument."""

        def add(schema: Schema, core: AnyCore) -> int:
            return core.add((*schema.flatten(obs, next_obs, reward, action, extras), *rest))

        return self._grow(lambda: self._infer(obs, reward, action, extras, batched=False), add)

    def add_batch(
        self,
        obs: Any,
        action: Any,
        reward: ArrayLike,
        next_obs: Any,
        terminated: ArrayLike,
        truncated: ArrayLike | None = None,
        *,
        streams: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        extras: Any = None,
        priorities: ArrayLike | None = None,
        discounts: ArrayLike | None = None,
    ) -> NDArray[np.int64]:
        """Add a step for each row of the arguments. Either all are added, or none.

        The arguments are those of `add` with a first axis of rows, and so are the errors. The
        flags, `streams`, `mask`, `priorities` and `discounts` may each be one value for all rows.

        One `str` may stand for all rows, as it may in `add_episode`. A call takes up to 268,435,456
        rows. If memory runs out, it raises `MemoryError` and adds nothing.

        On Linux and macOS, Ctrl-C stops a long call in the main thread, and nothing is added. In a
        short add, or just as a long one ends, `KeyboardInterrupt` comes after the steps are stored.
        Compare a buffer's `ids.stop` with its earlier value to tell which.

        Args:
            obs: The observations.
            action: The actions, or None.
            reward: The rewards.
            next_obs: The true next observations.
            terminated: Which episodes reached an end state.
            truncated: Which episodes were cut short.
            streams: Each row's stream. By default row `i` is stream `i`, as from a vector of
                environments. Rows of one stream are consecutive, so `streams=0` adds a trajectory.
                A trajectory without `streams` is refused, once it is too long to be chance: that
                is five rows if an observation has under 16 bytes.
            mask: False for the rows to leave out.
            extras: Whatever else goes with the steps.
            priorities: The steps' priorities.
            discounts: The environment's own discount factors.

        Returns:
            The id of each row, or -1 where `mask` is false.

        Example:
            >>> buffer.add_batch(frames[:2], [0, 1], [0, 0], frames[1:3], False, streams=[7, 8])
            array([10, 11])
        """
        if priorities is not None:
            self._require_priorities("priorities")
        controls = terminated, truncated, streams, priorities, discounts
        return self._add_rows(obs, action, reward, next_obs, extras, controls, mask)

    def add_episode(
        self,
        obs: Any,
        action: Any,
        reward: ArrayLike,
        terminated: Any,
        *,
        extras: Any = None,
        discounts: ArrayLike | None = None,
    ) -> NDArray[np.int64]:
        """Add a whole episode of `T` steps. It never cuts into an environment's stream.

        Args:
            obs: `T + 1` observations. With only `T`, the last `next_obs` repeats the last `obs`.
                Unless that step is terminated, `sample` and returns then leave it out, and other
                reads mark it in `padded["next_obs"]`.
            action: `T` actions, or None.
            reward: `T` rewards.
            terminated: Whether the last step is terminated. If not, it is truncated.
            extras: `T` rows of whatever else goes with the steps.
            discounts: The environment's own discount factors: `T` of them, or one for all.

        Returns:
            The ids of the steps.

        Raises:
            ValueError: The numbers of rows disagree, or `add` would refuse a step.
        """
        rows = episodes.as_rows(obs, action, reward, terminated, extras)
        controls = rows.terminated, rows.truncated, episodes.STREAM, None, discounts
        parts = rows.obs, action, rows.reward, rows.next_obs, extras
        return self._add_rows(*parts, controls, None, rows.ends_lack_next_obs)

    def _add_rows(
        self,
        obs: Any,
        action: Any,
        reward: Any,
        next_obs: Any,
        extras: Any,
        controls: tuple[Any, ...],
        mask: ArrayLike | None,
        ends_lack_next_obs: bool = False,
    ) -> NDArray[np.int64]:
        """`controls` are `terminated`, `truncated`, `streams`, `priorities` and `discounts`."""

        def add(schema: Schema, core: AnyCore) -> NDArray[np.int64]:
            values = schema.flatten(obs, next_obs, reward, action, extras)
            return add_rows(schema, core, (*values, *controls), mask, ends_lack_next_obs)

        is_first = self._is_new()
        try:
            return self._grow(lambda: self._infer(obs, reward, action, extras, batched=True), add)
        except (ValueError, TypeError) as error:
            parts = {"obs": obs, "next_obs": next_obs, "action": action, "extras": extras}
            cause = row_counts.explain(parts | {"reward": reward}, is_first)
            if cause is None:
                raise
            raise type(error)(cause) from None

    def _require_priorities(self, name: str) -> None:
        """Raise if the argument `name`, which gives priorities, is of no use here."""
