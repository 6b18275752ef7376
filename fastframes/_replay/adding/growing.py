"""What all stores that take steps have in common: the first add, and the call into the core."""

import functools
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastframes._replay import _core
from fastframes._replay.schema.options import FixedOptions, Options
from fastframes._replay.schema.schema import Schema
from fastframes._replay.schema.slots import batch_length, control
from fastframes._support.interrupts import NO_PIPE, interruptible

AnyCore = _core.Core | _core.WriterCore

_MASK = control("mask", np.bool_)
# From this many bytes on, an add is long enough to watch for Ctrl-C. A row's other work counts too.
_LONG_ADD, _ROW_WORK = 32 << 20, 1024
_T = TypeVar("_T")


class _Content(Protocol):
    @property
    def schema(self) -> Schema: ...
    @property
    def core(self) -> AnyCore: ...


class Growing(FixedOptions):
    """Has no content until its first add, which fixes the schema."""

    _options: Options
    _content: _Content | None = None

    def _grow(self, infer: Callable[[], Schema], add: Callable[[Schema, Any], _T]) -> _T:
        """Run `add`. The first goes to a new core, which is kept only if that succeeds."""
        content = self._content
        if content is None:
            new = self._new_content(infer())
            result = add(new.schema, new.core)
            # Another thread may have been first.
            if new.core.id_range() == (0, 0) or vars(self).setdefault("_content", new) is new:
                return result
            content = vars(self)["_content"]
        with content.schema.changing():
            self._prune_texts()
            return add(content.schema, content.core)

    def _is_new(self) -> bool:
        return self._content is None

    def _infer(self, obs: Any, reward: Any, action: Any, extras: Any, batched: bool) -> Schema:
        first = {"obs": obs, "reward": reward, "action": action, "extras": extras}
        return Schema.infer(first, batched, self._options.dtypes)

    def _prune_texts(self) -> None:
        """Forget texts that have been evicted, if that is due."""

    def _new_content(self, schema: Schema) -> _Content:
        raise NotImplementedError


def add_rows(
    schema: Schema,
    core: AnyCore,
    values: tuple[Any, ...],
    mask: ArrayLike | None,
    ends_lack_next_obs: bool = False,
) -> NDArray[np.int64]:
    """`values` has an array or None for each of the plan's added slots."""
    slots = *schema.observations, *schema.next_observations
    first = next((i for i, s in enumerate(slots) if not s.is_text and values[i] is not None), 0)
    count = batch_length(slots[first].name, values[first])
    kept = None if mask is None else np.ascontiguousarray(_MASK.convert(mask, (count,)))
    arguments = values, count, kept, ends_lack_next_obs
    if count * (schema.step_nbytes + _ROW_WORK) < _LONG_ADD:
        return core.add_batch(*arguments, NO_PIPE)
    return interruptible(functools.partial(core.add_batch, *arguments))
