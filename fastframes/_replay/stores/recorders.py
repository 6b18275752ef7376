"""The `RecordTransitions` wrappers that feed a `DatasetWriter`, whose streams have random names."""

import weakref


class Recorders:
    def __init__(self) -> None:
        self._streams: list[tuple[weakref.ref[object], list[int]]] = []

    def note(self, recorder: object, streams: list[int], waiting: list[int]) -> None:
        """`streams` has a name for each of its environments."""
        self._forget_finished(waiting)
        others = [each for each in self._streams if each[0]() is not recorder]
        self._streams = [*others, (weakref.ref(recorder), streams)]

    def stream_of(self, row: int, waiting: list[int]) -> int:
        """The name of that environment's stream, or `row` itself if no recorder's steps wait."""
        self._forget_finished(waiting)
        if set(waiting).isdisjoint(name for _, names in self._streams for name in names):
            return row
        if len(self._streams) > 1:
            raise ValueError(
                f"{len(self._streams)} RecordTransitions feed this writer, so stream {row} may be "
                "that of any. discard(None) drops the steps of all. Or give each its own writer"
            )
        ((_, names),) = self._streams
        if row >= len(names):
            raise ValueError(f"stream is {row}, but RecordTransitions has only {len(names)}")
        return names[row]

    def _forget_finished(self, waiting: list[int]) -> None:
        unpublished = set(waiting)
        self._streams = [
            (recorder, names)
            for recorder, names in self._streams
            if recorder() is not None or not unpublished.isdisjoint(names)
        ]
