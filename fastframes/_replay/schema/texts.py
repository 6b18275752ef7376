"""Text as a field. The core stores a code for each value, and a table here has each text once.

A code is a hash of its text. Rows therefore move between buffers, packets and files as they are,
and only the tables have to be merged.
"""

import hashlib
import json
import os
import threading
import weakref
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastframes._replay._core import FormatError

_LEAST_WORTH_PRUNING = 1024
_MOST_AXES = 64  # NumPy's


def is_text(value: Any) -> bool:
    for _ in range(_MOST_AXES):  # A list may hold itself.
        if not isinstance(value, list) or not value:
            break
        value = value[0]
    if isinstance(value, np.ndarray) and value.dtype.kind == "O":
        return value.size > 0 and isinstance(value.flat[0], str)
    return isinstance(value, str) or (isinstance(value, np.ndarray) and value.dtype.kind in "UT")


def code_of(text: str) -> int:
    """The empty text has the code 0, which is also what padding has."""
    digest = hashlib.blake2b(text.encode("utf-16-le", "surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True) if text else 0


class Table:
    """Texts by their codes. It only grows, and pruning starts a newer one.

    So a reader takes the table before it reads rows, and then finds each of their codes in that
    table or in a newer one, whatever has been evicted meanwhile.
    """

    def __init__(self, texts: dict[int, str]) -> None:
        self.texts = texts | {0: ""}
        self.newer: Table | None = None

    def all_texts(self) -> list[str]:
        found: dict[int, str] = {}
        table: Table | None = self
        while table:
            found |= table.texts
            table = table.newer
        return [text for text in found.values() if text]

    def texts_of(self, codes: Iterable[int]) -> list[str]:
        return [self._find(code) for code in codes]

    def decode(self, codes: NDArray[np.int64]) -> NDArray[np.object_]:
        distinct, places = np.unique(codes, return_inverse=True)
        texts = np.array(self.texts_of(distinct.tolist()), object)
        return texts[places.ravel()].reshape(codes.shape)

    def _find(self, code: int) -> str:
        table: Table | None = self
        while table:
            if code in table.texts:
                return table.texts[code]
            table = table.newer
        raise ValueError("a row names a text that the file or packet it came from did not have")


class Texts:
    """The texts of one buffer. Stay in its `with` from `encode` or `learn` to the rows' storing."""

    def __init__(self) -> None:
        self.table = Table({})
        self.lock = threading.RLock()
        self._due = _LEAST_WORTH_PRUNING
        self._depth = 0
        _ALL.add(self)

    def __enter__(self) -> None:
        self.lock.acquire()
        self._depth += 1

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        self.lock.release()

    def learn(self, texts: Iterable[str]) -> list[int]:
        codes = []
        for text in texts:
            codes.append(code := code_of(text))
            if self.table.texts.setdefault(code, str(text)) != text:
                raise ValueError(f"the texts {text!r} and {self.table.texts[code]!r} have one hash")
        return codes

    def encode(self, name: str, value: Any) -> NDArray[np.int64]:
        array = np.asarray(value, object)
        items = array.ravel().tolist()
        for item in items:
            if not isinstance(item, str):
                kind = type(item).__name__
                raise TypeError(f"{name} must be text, as at the first add, but has a {kind}")
        distinct = list(dict.fromkeys(items))
        codes = dict(zip(distinct, self.learn(distinct), strict=True))
        return np.array([codes[item] for item in items], np.int64).reshape(array.shape)

    def prune(self, rows: int, codes_held: Callable[[], Iterable[int]]) -> None:
        """Forget the texts that no row has, once there are enough to be worth reading `rows`."""
        if len(self.table.texts) >= max(self._due, rows // 64):
            self.keep_only(codes_held())

    def keep_only(self, codes: Iterable[int]) -> None:
        if self._depth > 1:  # A signal's handler has cut into an add, whose texts no row has yet.
            return
        old = self.table
        self.table = old.newer = Table({c: old.texts[c] for c in codes if c in old.texts})
        self._due = max(_LEAST_WORTH_PRUNING, 2 * len(self.table.texts))


def checked_texts(texts: Any) -> list[str]:
    if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
        raise FormatError("is damaged: its texts are invalid")
    return texts


def note_of(table: Table | None) -> bytes:
    """What a packet or a compressed batch has after the description of its fields."""
    return b"\n" + json.dumps(table.all_texts()).encode() if table else b""


_ALL: weakref.WeakSet[Texts] = weakref.WeakSet()


def _renew_locks() -> None:
    for texts in _ALL:  # The thread that held one does not exist in the child.
        texts.lock, texts._depth = threading.RLock(), 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_locks)
