"""What the drop-ins show in place of their originals' deque of frames."""

import collections
from collections.abc import Iterable
from typing import Any, NoReturn

from fastframes._wrappers.fields import Array

READ_ONLY = "the stacker's frames are read-only: change them in a wrapper inside it"


class Window(collections.deque[Any]):
    """A copy of a stacker's frames. It refuses every change, which the stacker would not see."""

    def _refuse(self, *_: Any) -> NoReturn:
        raise ValueError(READ_ONLY)

    append = appendleft = clear = extend = extendleft = insert = pop = popleft = _refuse
    remove = reverse = rotate = __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse

    def copy(self) -> Any:
        return collections.deque(self, self.maxlen)

    __copy__ = copy

    def __reduce__(self) -> tuple[Any, ...]:
        return collections.deque, (list(self), self.maxlen)


def read_only(arrays: Iterable[Array]) -> list[Array]:
    """Return `arrays`, which nobody else holds, locked against writes."""
    locked = list(arrays)
    for array in locked:
        array.flags.writeable = False
    return locked
