"""The files behind a dataset: finding them, and taking in what they have gained."""

import contextlib
import dataclasses
import functools
import io
import os
from collections.abc import Iterator
from typing import Any

from fastframes._paths import natural_order
from fastframes._replay import _core
from fastframes._replay.formats import entries, files, metadata, packets
from fastframes._replay.formats.damage import refusing
from fastframes._replay.reading.read import Ids
from fastframes._replay.schema.content import Content
from fastframes._replay.schema.options import Options
from fastframes._support.locks import Guard

SUFFIX = ".ffrb"
AS_DATASET: dict[str, Any] = {"capacity": _core.MAX_HELD, "alpha": None, "max_bytes": None}


@dataclasses.dataclass(slots=True)
class Gathered:
    """What the files have given so far. It is apart from them, since a subset keeps only them."""

    options: Options | None = None
    content: Content | None = None

    def content_for(self, fields: bytes) -> Content:
        assert self.options
        self.content = self.content or files.empty_content(fields, self.options)
        return self.content

    def join(self, path: str, theirs: Content, places: Ids | None = None) -> None:
        """Take in another file's steps, or those at `places`."""
        own, table = self.content_for(theirs.schema.description), theirs.schema.table()
        own.schema.learn(table.all_texts() if table else [])
        with refusing(f"the file {path!r}, unlike those before it,"):
            borrow(own, theirs, places, is_only_source=False)


@dataclasses.dataclass(slots=True)
class _File:
    path: str
    identity: tuple[int, int]
    checksum: int  # of its base
    metadata: metadata.Metadata
    follower: _core.Follower


class OpenFiles:
    """Hold `guard.lock` around each call. No descriptor stays open between them."""

    def __init__(self, places: list[str], changes: dict[str, Any], is_one_file: bool) -> None:
        """`places` are files and folders, and `changes` are options to have in place of theirs."""
        self.guard = Guard()
        self._places, self._changes, self._is_one_file = places, changes | AS_DATASET, is_one_file
        self._folders: list[str] = []
        self._files: list[_File] = []
        # Ids follow the order in which things were taken: a file's number, and its entries by then.
        self._history: list[tuple[int, int]] = []
        self._has_new_metadata = False

    def __len__(self) -> int:
        return len(self._files)

    def open(self, into: Gathered) -> None:
        for place in self._places:
            if not os.path.isdir(place):
                self._add(place, into)
                continue
            self._folders.append(place)
            for path in self._new_paths(files_in(place, required=True)):
                self._add(path, into)
        self._settle_options(into)

    def refresh(self, into: Gathered) -> None:
        """One file's error comes out only after the others have given what they have."""
        errors: list[Exception] = []
        known = {file.path for file in self._files}
        found = [path for folder in self._folders for path in files_in(folder, known)]
        new = list(self._new_paths(found))
        calls = [functools.partial(self._follow, number) for number in range(len(self._files))]
        for call in *calls, *(functools.partial(self._add, path) for path in new):
            try:
                call(into)
            except FileNotFoundError:  # What a deleted file gave can still be read.
                pass
            except (OSError, ValueError) as error:
                errors.append(error)
        self._settle_options(into)
        if errors:
            raise errors[0]

    def described(self) -> dict[str, Any]:
        """For a pickle, and `reopened`."""
        return {
            "source": [(file.path, file.checksum) for file in self._files],
            "marks": [file.follower.mark() for file in self._files],
            "history": list(self._history),
            "folders": list(self._folders),
        }

    @classmethod
    def reopened(
        cls, state: dict[str, Any], changes: dict[str, Any], into: Gathered
    ) -> "OpenFiles":
        """The same steps under the same ids, whatever the files have gained since."""
        source, folders = state["source"], state.get("folders", [])  # Version 1 has only "source".
        self = cls([], changes, len(source) == 1 and not folders)
        self._folders = folders
        for number, count in state.get("history", [(n, 0) for n in range(len(source))]):
            if number == len(self._files):
                self._add(source[number][0], into, count, source[number][1])
            else:
                self._follow(number, into, count)
        for file, mark in zip(self._files, state.get("marks", [0] * len(source)), strict=True):
            if file.follower.mark() != mark:
                raise _changed(file.path)
        self._settle_options(into)
        return self

    def _settle_options(self, into: Gathered) -> None:
        into.options = into.options or dataclasses.replace(Options.of_dataset(), **self._changes)
        if self._has_new_metadata:
            into.options.metadata = metadata.shared_by([file.metadata for file in self._files])
            self._has_new_metadata = False

    def _new_paths(self, paths: list[str]) -> Iterator[str]:
        """Without second names for a file. One that was renamed is followed under its new name."""
        known: dict[tuple[int, int], _File | None] = {file.identity: file for file in self._files}
        for path in paths:
            with contextlib.suppress(FileNotFoundError):
                identity = _identity(os.stat(path))
                if identity not in known or not identity[1]:
                    known[identity] = None
                    yield path
                elif (file := known[identity]) and not os.path.exists(file.path):
                    file.path = path

    def _add(
        self, path: str, into: Gathered, limit: int = entries.ALL, checksum: int | None = None
    ) -> None:
        with open(path, "rb") as opened:
            base = files.read_base(opened, path, **self._changes)
            if checksum not in (None, base.checksum):
                raise _changed(path)
            options, _, _, content = base.state
            files.refuse_steps(content, path)
            into.options = into.options or options
            number = len(self._files)
            if self._is_one_file:
                into.content = content
            elif content:
                into.join(path, content)
            salt = 0 if self._is_one_file else number + 1
            follower = entries.follow(
                path, base.end, leaves_frames=True, loading=base.loading, number=salt
            )
            identity = _identity(os.fstat(opened.fileno()))
            self._files.append(_File(path, identity, base.checksum, options.metadata, follower))
            self._history.append((number, 0))
            self._has_new_metadata = True
            self._take(number, opened, into, limit)

    def _follow(self, number: int, into: Gathered, limit: int = entries.ALL) -> None:
        file = self._files[number]
        status = os.stat(file.path)
        if _identity(status) == file.identity and status.st_size == file.follower.end():
            return
        with open(file.path, "rb") as opened:
            is_same = _identity(os.fstat(opened.fileno())) == file.identity
            if not is_same or not file.follower.is_unchanged(opened.fileno()):
                raise ValueError(
                    f"the file {file.path!r} was replaced or cut short since this dataset was "
                    "opened, so its ids could not keep their meaning. Open it again"
                )
            self._take(number, opened, into, limit)

    def _take(self, number: int, opened: io.BufferedReader, into: Gathered, limit: int) -> None:
        file = self._files[number]
        before = file.follower.entries()
        try:
            with refusing(f"the file {file.path!r}"):
                entries.take(file.follower, opened.fileno(), into.content_for, limit)
        finally:
            if (count := file.follower.entries()) != before:
                goes_on = self._history[-1][0] == number
                self._history[len(self._history) - goes_on :] = [(number, count)]
            with refusing(f"the file {file.path!r}"):
                if more := entries.new_metadata(file.follower):
                    file.metadata, self._has_new_metadata = file.metadata | more, True


def files_in(folder: str, known: Any = (), required: bool = False) -> list[str]:
    """Ours among a folder's files, in the order of their names, with 2 before 10."""
    with os.scandir(folder) as listed:
        shown = [each for each in listed if not each.name.startswith(".")]
    found = []
    for each in shown:
        with contextlib.suppress(FileNotFoundError):
            is_copy = SUFFIX in each.name.lower().removesuffix(SUFFIX)  # as "a.ffrb.bak" is
            if each.path in known or is_copy or not each.is_file():
                continue
            if each.name.lower().endswith(SUFFIX) or files.is_ours(each.path):
                found.append(each.path)
    if required and shown and not found:
        raise ValueError(
            f"the folder {folder!r} has no fastframes file, but only such as {shown[0].name!r}. "
            "Folders within it are not read, and `convert` reads other formats"
        )
    return sorted(found, key=natural_order)


def borrow(own: Content, theirs: Content, places: Ids | None, is_only_source: bool) -> Ids:
    order_of = functools.partial(packets.order_of, own.schema)
    return own.core.borrow(theirs.core, order_of, theirs.schema.description, places, is_only_source)


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


def _changed(path: str) -> ValueError:
    return ValueError(f"the file {path!r} has changed since this dataset was opened")
