import io
from collections.abc import Callable
from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from fastframes._replay.schema import Plan

_Ids = NDArray[np.int64]
_Values = tuple[Any, ...]
_Read = Any  # `_Values`, or a `Pending` of them if the call was given a feed
_OrderOf = Callable[[bytes], tuple[list[int], list[int]] | None]

MAX_HELD: int
MAX_STEPS_PER_CALL: int

class FormatError(ValueError): ...
class HasOpenEnds(Exception): ...

@final
class Selection:
    def __init__(self, groups: list[int], offsets: list[tuple[int, ...]], /) -> None: ...

@final
class Feed:
    def __init__(self, decodes_ahead: bool, seed: int | None, /) -> None: ...

@final
class Pending:
    def is_done(self) -> bool: ...
    def arrays(self) -> _Values: ...
    def wait(self) -> _Values: ...

@final
class Frozen:
    def is_current(self) -> bool: ...
    def starts(self, length: int, boundary: int, /) -> _Ids: ...

@final
class FileReader:
    def __init__(self, file: io.BufferedIOBase, size: int, /) -> None: ...
    def metadata(self) -> bytes: ...
    def finish(self) -> int: ...

@final
class Loading:
    def __init__(
        self,
        saved_capacity: int,
        drops_priorities: bool,
        descriptor: int,
        size: int,
        path: bytes,
        /,
    ) -> None: ...

@final
class Core:
    def __init__(self, plan: Plan, file: FileReader | None, loading: Loading | None, /) -> None: ...
    def add(self, values: _Values, /) -> int: ...
    def add_batch(
        self,
        values: _Values,
        count: int,
        mask: NDArray[np.bool_] | None,
        ends_lack_next_obs: bool,
        pipe: int,
        /,
    ) -> _Ids: ...
    def trust_adds(self) -> None: ...
    def extend(self, other: Core, order_of: _OrderOf, fields: bytes, /) -> _Ids: ...
    def ingest(self, packet: bytes, order_of: _OrderOf, /) -> _Ids: ...
    def update(self, ids: _Ids, values: _Values, /) -> None: ...
    def update_priorities(self, ids: _Ids, priorities: NDArray[np.float64], /) -> None: ...
    def priorities(self, ids: _Ids, /) -> NDArray[np.float64]: ...
    def sample(
        self,
        count: int,
        n_step: int,
        gamma: float,
        beta: float,
        selection: Selection,
        out: _Values | None,
        feed: Feed | None,
        pipe: int,
        /,
    ) -> _Read: ...
    def sample_sequences(
        self,
        count: int,
        length: int,
        boundary: int,
        gamma: float,
        beta: float,
        selection: Selection,
        out: _Values | None,
        feed: Feed | None,
        /,
    ) -> _Read: ...
    def get(
        self,
        ids: _Ids,
        n_step: int,
        gamma: float,
        frozen: Frozen | None,
        selection: Selection,
        out: _Values | None,
        feed: Feed | None,
        pipe: int,
        /,
    ) -> _Read: ...
    def get_sequences(
        self,
        starts: _Ids,
        length: int,
        boundary: int,
        gamma: float,
        frozen: Frozen,
        selection: Selection,
        out: _Values | None,
        feed: Feed | None,
        /,
    ) -> _Read: ...
    def freeze(self) -> Frozen: ...
    def sample_compressed(
        self, count: int, n_step: int, gamma: float, fields: bytes, seed: int | None, /
    ) -> NDArray[np.uint8]: ...
    def decode(
        self,
        parts: tuple[bytes | memoryview, ...],
        order_of: _OrderOf,
        rows: _Ids | None,
        selection: Selection,
        out: _Values | None,
        feed: Feed | None,
        /,
    ) -> tuple[_Read, NDArray[np.float64]]: ...
    def mass(self) -> float: ...
    def episode_ids(self, id: int, /) -> _Ids: ...
    def id_range(self) -> tuple[int, int]: ...
    def nbytes(self) -> int: ...
    def seed(self, state: int | None, is_seeded: bool, /) -> None: ...
    def borrow(
        self, other: Core, order_of: _OrderOf, fields: bytes, ids: _Ids | None, /
    ) -> _Ids: ...
    def episodes(self) -> tuple[_Ids, _Ids]: ...
    def random_state(self) -> int: ...
    def draw_seed(self) -> int: ...
    def clear(self) -> None: ...
    def stats(self) -> dict[str, Any]: ...

@final
class WriterCore:
    def __init__(self, plan: Plan, fields: bytes, /) -> None: ...
    def add(self, values: _Values, /) -> int: ...
    def add_batch(
        self,
        values: _Values,
        count: int,
        mask: NDArray[np.bool_] | None,
        ends_lack_next_obs: bool,
        pipe: int,
        /,
    ) -> _Ids: ...
    def id_range(self) -> tuple[int, int]: ...
    def restore(self, packet: bytes, order_of: _OrderOf, /) -> None: ...
    def prioritize(self, priorities: NDArray[np.float64], /) -> None: ...
    def packet(self, identity: int, flush: bool, note: bytes, /) -> bytes: ...

def empty_packet(identity: int, /) -> bytes: ...
def packet_header(packet: bytes, /) -> tuple[int, int, int, bytes]: ...
def batch_fields(batch: bytes | memoryview, /) -> bytes: ...
def write_file(
    file: io.BufferedIOBase,
    describe: Callable[[], bytes],
    core: Core | None,
    has_spilled_frames: bool,
    /,
) -> None: ...
def usable_cpus() -> int: ...
def simd_level() -> str: ...
def select_simd(name: bytes, /) -> None: ...
