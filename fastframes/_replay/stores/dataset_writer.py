"""`DatasetWriter`."""

import dataclasses
import functools
import weakref
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

import numpy as np
from numpy.typing import NDArray

from fastframes._paths import Pathlike
from fastframes._replay import _core
from fastframes._replay.adding.addable import Addable
from fastframes._replay.formats import entries, packets
from fastframes._replay.formats.damage import refusing
from fastframes._replay.formats.metadata import checked
from fastframes._replay.schema.options import CODECS, Options
from fastframes._replay.schema.schema import Schema
from fastframes._replay.stores.appending import GrowingFile
from fastframes._replay.stores.recorders import Recorders
from fastframes._support.arguments import integer

_T = TypeVar("_T")


class DatasetWriter(Addable):
    """Appends episodes to a file, which any number of `Dataset` objects may read meanwhile.

    It takes steps as a buffer does. An episode is *published* when the add that ends it returns:
    readers can see it, and a kill cannot lose it. An add gives the ids of those of its steps that
    it has published, and -1 for the others. `len(writer)` counts the file's published steps.

    On a full disk an add raises `OSError` and changes nothing, so it can be made again.

    Args:
        path: The file to go on with. It is made if it is missing, and so is its folder.
        metadata: A dict that JSON can hold, such as `{"fps": 30}`. It may add keys to those that
            the file has, but not change them.
        dtypes, codec: As for a `ReplayBuffer`. By default they are the file's.
        threads: The most threads to encode with.

    Raises:
        OSError: The file cannot be written.
        ValueError: Another writer has the file open. Or it is damaged, is no fastframes file, has
            an earlier version of the format, or disagrees with `metadata` or `dtypes`.

    Example:
        >>> from fastframes import Dataset, DatasetWriter
        >>> with DatasetWriter("recorded.ffrb", metadata={"fps": 30}) as writer:
        ...     dataset = Dataset.open("recorded.ffrb")
        ...     ids = writer.add_episode([5, 6, 7], [0, 1], [1, 1], terminated=True)
        ...     dataset.refresh().tolist()
        [0, 1]
    """

    __module__ = "fastframes"

    # `_content` stays None, so that every add goes through `_grow` and its lock.
    _schema: Schema | None = None

    def __init__(
        self,
        path: Pathlike,
        *,
        metadata: dict[str, Any] | None = None,
        dtypes: Any = None,
        codec: Any = None,
        threads: int | None = None,
    ) -> None:
        asked = Options.of_dataset(dtypes, CODECS[0] if codec is None else codec)
        asked.metadata = {} if metadata is None else checked(metadata)
        threads = dataclasses.replace(asked, threads=threads).threads
        self._recorders = Recorders()
        self._file = file = GrowingFile(path, asked)
        try:
            self._options = dataclasses.replace(
                file.options,
                dtypes=file.options.dtypes if dtypes is None else asked.dtypes,
                codec=file.options.codec if codec is None else asked.codec,
                threads=threads,
            )
            schema = file.fields and self._schema_in_file(file.fields)
            file.start(asked.metadata)
            if schema:
                self._fix(schema)
        except BaseException:
            file.abandon()
            raise
        weakref.finalize(self, file.close)

    def ingest(self, packet: bytes | bytearray | memoryview) -> NDArray[np.int64]:
        """Add the steps of a `TransitionWriter`'s packet, without encoding them again.

        Args:
            packet: What the writer's `flush` returned. Its priorities are not kept.

        Returns:
            The ids of the steps, or -1 for those that wait for their episode's end. They are empty
            for a packet that this writer has taken before.

        Raises:
            OSError: The disk is full.
            ValueError: The packet is damaged or too new, or has other shapes, keys or dtypes.
        """
        data = packets.as_bytes("packet", packet)

        def take(schema: Schema, adder: _Adder) -> NDArray[np.int64]:
            schema.learn(packets.texts_in(fields))
            return adder.ingest(data)

        with refusing("the packet"):
            *_, steps, fields = _core.packet_header(data)
            if steps == 0:
                self._file.require_open()
                return np.empty(0, np.int64)
            return self._grow(lambda: packets.schema_of(fields, self._options.dtypes), take)

    def discard(self, stream: int | None = 0) -> int:
        """Drop the steps of a stream that are not published, as after a spoiled demonstration.

        Args:
            stream: As in `add`, or None for all. Under `RecordTransitions` it is the environment's
                row in its vector, or 0. Reset that environment before its next step.

        Returns:
            How many steps were dropped.

        Raises:
            ValueError: It is not clear which steps are meant, since the stream has several
                episodes that no flag has ended, or several `RecordTransitions` feed this writer.
        """
        wanted = None if stream is None else integer("stream", stream, 0)
        with self._file.guard.lock:
            self._file.require_open()
            if (appender := self._file.appender) is None:
                return 0
            waiting: list[int] = appender.waiting_streams().tolist()
            if wanted is None:
                return sum(map(appender.discard, waiting))
            name = wanted if wanted in waiting else self._recorders.stream_of(wanted, waiting)
            if appender.waits_with_several(name):
                raise ValueError(
                    f"stream {wanted} has several episodes that are not published, since an obs "
                    "was not the last next_obs though no step had an end flag. flush() keeps them "
                    "all, and discard(None) drops them all. End each episode with truncated=True"
                )
            return appender.discard(name)

    def flush(self) -> None:
        """Publish unfinished episodes too, and wait until the disk has everything.

        Their streams may go on afterwards, and readers then see each as one episode.

        Raises:
            OSError: The disk is full. Nothing is lost, and the call can be made again.
        """
        with self._file.guard.lock:
            self._file.require_open()
            self._file.flush()

    def close(self) -> None:
        """Flush, and give up the file. The end of a `with` block or of the program does so too.

        Raises:
            OSError: The disk is full. The writer stays open.
        """
        self._file.close()

    def __enter__(self) -> "DatasetWriter":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __len__(self) -> int:
        with self._file.guard.lock:
            return len(self._file.saved_ids) + self._file.log.steps()

    def __repr__(self) -> str:
        state = ", closed" * self._file.is_closed
        return f"<DatasetWriter: {len(self):,} transitions in {self._file.path!r}{state}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a DatasetWriter cannot be pickled or copied, since one process writes a file. Make "
            "one in each process, with a file of its own"
        )

    def _after_reset(self, recorder: object, ended: list[int], streams: list[int]) -> None:
        """For `RecordTransitions`, which knows of ends that no flag shows."""
        with self._file.guard.lock:
            waiting = []
            if appender := self._file.appender:
                appender.flush(np.array(ended, np.int64))
                waiting = appender.waiting_streams().tolist()
            self._recorders.note(recorder, streams, waiting)

    def _is_new(self) -> bool:
        return self._schema is None

    def _require_priorities(self, name: str) -> None:
        raise ValueError(f"{name} is given, but a DatasetWriter keeps no priorities")

    def _schema_in_file(self, fields: bytes) -> Schema:
        dtypes = self._options.dtypes
        schema = packets.stored_schema(fields, dtypes)
        asked = packets.schema_of(fields, dtypes)
        for own, other in zip(
            *([*s.observations, *s.columns] for s in (schema, asked)), strict=True
        ):
            if own.type_name != other.type_name:
                raise ValueError(
                    f"dtypes makes {own.name} {other.type_name}, but it is {own.type_name} in "
                    f"{self._file.path!r}"
                )
        return schema

    def _fix(self, schema: Schema) -> None:
        plan = schema.plan(self._options)
        self._file.appender = _core.AppenderCore(plan, schema.description, self._file.log)
        self._schema = schema

    def _grow(self, infer: Callable[[], Schema], add: Callable[[Schema, Any], _T]) -> _T:
        file = self._file
        with file.guard.lock:
            file.require_open()
            if is_new := self._schema is None:
                self._fix(infer())
            schema, appender = self._schema, file.appender
            assert schema is not None
            assert appender is not None
            try:
                with schema.changing():
                    if schema.texts:
                        schema.texts.keep_only([])
                    return add(schema, _Adder(schema, appender, file.saved_ids.stop))
            finally:
                if is_new and not file.log.steps() and not appender.waiting_streams().size:
                    self._schema = file.appender = None


@dataclasses.dataclass(slots=True)
class _Adder:
    """Stands for a core. It hands over the texts of a call, and turns places into ids."""

    schema: Schema
    appender: _core.AppenderCore
    first_id: int

    def add(self, values: tuple[Any, ...]) -> int:
        self._give_texts()
        place = self.appender.add(values)
        return place if place < 0 else self.first_id + place

    def add_batch(
        self, values: tuple[Any, ...], count: int, mask: NDArray[np.bool_] | None, *rest: Any
    ) -> NDArray[np.int64]:
        self._give_texts()
        ids = self.appender.add_batch(values, count, mask, *rest)
        if count and (mask is None or mask.any()):
            ids[slice(None) if mask is None else mask] = self._ids()
        return ids

    def ingest(self, packet: bytes) -> NDArray[np.int64]:
        self._give_texts()
        self.appender.ingest(packet, functools.partial(packets.order_of, self.schema))
        return self._ids()

    def _ids(self) -> NDArray[np.int64]:
        places = self.appender.places()
        return np.where(places < 0, places, places + self.first_id)

    def _give_texts(self) -> None:
        if table := self.schema.table():
            texts = {code: entries.encode_text(text) for code, text in table.texts.items() if code}
            self.appender.expect_texts(texts)
