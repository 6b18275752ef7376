"""Decodes a buffer file from what docs/file-format.md says, and with nothing of fastframes.

It shows that the page is enough, so it must learn nothing from the package's own readers.
"""

import collections
import hashlib
import json
import math
import struct
from dataclasses import dataclass, field

import numpy as np

from tests.format.blocks import MAGIC, Cursor, checked, read_apart, read_blocks
from tests.format.colours import from_planes
from tests.format.records import DELTA, PREDICTED_LINK, Records, array

FLAGS = ("terminated", "truncated", "follows", "has_discount", "stand_in", "after_gap")
ENTRY_MAGIC = bytes.fromhex("89 46 46 45 4e 0d 0a 1a")
HAS_KEY, HAS_LINK = 2**31, 2**30
WIDENINGS = {
    1: lambda values: values / np.float32(255),
    2: lambda values: values * np.float32(1 / 255),
    3: lambda values: values,
}


@dataclass
class File:
    version: int
    description: dict
    met: set  # The parts of the format that the file uses, as (name, value).
    first_id: int = 0
    largest_priority: float | None = None
    rows: list = field(default_factory=list)
    priorities: tuple | None = None  # Each is `priority ** alpha`.
    writers: list = field(default_factory=list)


def map_tree(function, tree):
    """The value that a tree stands for, with `function` called on its leaves in order."""
    if tree is None:
        return None
    if "leaf" in tree:
        return function(tree["leaf"])
    if "tuple" in tree:
        return tuple(map_tree(function, part) for part in tree["tuple"])
    return {key: map_tree(function, part) for key, part in tree["dict"]}


def leaves(tree):
    found = []
    map_tree(found.append, tree)
    return found


def stored_type(name):
    return np.dtype({"text": "<i8", "bfloat16": "<u2"}.get(name, name))


def text_number(text):
    digest = hashlib.blake2b(text.encode("utf-16-le"), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True) if text else 0


def row_size(shape, itemsize, outer, k):
    shape = list(shape)
    if k > 1:
        axis = max(i for i in range(len(shape)) if math.prod(shape[:i]) == outer)
        shape[axis] //= k
    sizes = [itemsize * math.prod(shape[i:]) for i in range(len(shape), -1, -1)]
    return next((size for size in sizes if 32 <= size < sizes[-1]), None)


def decode_frames(records, offsets, data):
    """A track's frames, and how many of them count under each tag."""
    frames, tags = [], collections.Counter()
    starts = [offset % HAS_LINK for offset in offsets]
    for offset, start, end in zip(offsets, starts, [*starts[1:], len(data)], strict=True):
        stored = Cursor(data[start:end])
        if offset & HAS_KEY:
            tags[data[start]] += 1
        else:
            tags[PREDICTED_LINK if records.picture else DELTA] += 1
        after_predicted = records.picture is not None
        frame = records.key(stored) if offset & HAS_KEY else None
        if offset & HAS_LINK:
            linked = records.link(stored, frames[-1])
            if frame is not None:
                records.met.add(("key and link", True))
                assert not after_predicted and records.picture is None
                assert np.array_equal(linked, frame)
            frame = linked
        assert not stored.left and len(frame) == records.size
        frames.append(frame)
    return frames, tags


class Decoder:
    def __init__(self, content):
        version, payloads, self.end, _ = read_blocks(content)
        self.content, self.index = content, Cursor(b"".join(payloads))
        description = json.loads(self.index.take(self.index.number("Q")))
        self.met = {("version", version), ("several blocks", len(payloads) > 1)}
        self.file = File(version, description, self.met)
        self.fields = description["fields"]
        self.texts = {text_number(text): text for text in ["", *description.get("texts", [])]}
        self.chunks = []

    def state(self):
        file, index = self.file, self.index
        file.first_id, count, _, file.largest_priority = index.numbers("qQQd")
        for _ in leaves(self.fields["obs"]):
            index.numbers("5I")  # The layout and the counters serve only later adds.
        file.rows = [self.row() for _ in range(count)]
        assert not any(self.chunks), "a chunk has steps that no row takes"
        if file.description["options"]["alpha"] is not None:
            file.priorities = index.numbers(f"{count}d")
        if file.version >= 2:
            file.writers = [self.writer() for _ in range(index.number("Q"))]

    def entries(self):
        mark = 0
        while self.end < len(self.content):
            at = self.end + (-self.end % 512 if self.end % 512 > 512 - 56 else 0)
            header = Cursor(self.content[at : at + 56])
            assert header.take(8) == ENTRY_MAGIC
            _, start, self.end, _, _, checksum, own = header.numbers("5QII")
            checked(own, struct.pack("<Q", at) + header.data[:52])
            if not self.end:
                return
            listed = self.blocks_at(start, self.end - start, checksum, b"LS")
            assert listed.number("I") == mark
            mark, metadata, fields = checksum, listed.text(), listed.text()
            self.file.description.setdefault("metadata", {}).update(json.loads(metadata or "{}"))
            self.fields = json.loads(fields) if fields else self.fields
            for _ in range(listed.number("Q")):
                stream, *last, _, _ = listed.numbers("qQQIQQ")
                self.piece(stream, *last)

    def blocks_at(self, start, size, checksum, letters):
        magic = MAGIC[:3] + letters + MAGIC[5:]
        version, payloads, *ending = read_blocks(self.content[start : start + size], magic)
        assert (version, *ending) == (1, size, checksum)
        return Cursor(b"".join(payloads))

    def piece(self, stream, *place):
        index = self.blocks_at(*place, b"PC")
        if (before := index.numbers("QQI"))[1]:
            self.piece(stream, *before)
        self.index, n = index, index.number("I")
        texts = [index.text().decode() for _ in range(index.number("Q"))]
        self.texts |= {text_number(text): text for text in texts}
        self.file.rows += [self.with_values(row) for row in self.steps(stream, n, 0)]
        assert not index.left

    def writer(self):
        names = ("identity", "last_packet", "in_order_from", "next_id")
        writer = dict(zip(names, self.index.numbers("QQqq"), strict=True))
        return writer | {"runs": [self.index.numbers("QQ") for _ in range(self.index.number("I"))]}

    def row(self):
        number = self.index.number("I")
        if number == len(self.chunks):
            self.chunks.append(self.chunk())
        return self.with_values(self.chunks[number].popleft())

    def with_values(self, row):
        flags = self.index.number("B")
        assert flags < 2 ** len(FLAGS)
        row |= {name: bool(flags >> bit & 1) for bit, name in enumerate(FLAGS)}
        self.met |= {("flag", name) for name in FLAGS if row[name]}
        row["discount"] = self.index.number("f") if row["has_discount"] else None
        for name in ("reward", "action", "extras"):
            row[name] = map_tree(self.column, self.fields[name])
        return row

    def column(self, leaf):
        name, shape = leaf
        return self.value(self.index.take(stored_type(name).itemsize * math.prod(shape)), leaf)

    def value(self, data, leaf):
        """Text comes as an array of `str` objects, and bfloat16 as float32."""
        name, shape = leaf
        values = np.frombuffer(data, stored_type(name))
        if name == "text":
            values = np.array([self.texts[number] for number in values.tolist()], object)
        elif name == "bfloat16":
            values = (values.astype(np.uint32) << 16).view(np.float32)
        return values.reshape(shape)

    def chunk(self):
        """The steps that are still held."""
        stream, n, first, sealed = self.index.numbers("qIIB")
        assert first < n <= 256 and sealed in (0, 1)
        return self.steps(stream, n, first)

    def steps(self, stream, n, first):
        tracks = [self.track(leaf, n + 1) for leaf in leaves(self.fields["obs"])]

        def observation(i):
            parts = (track[i] for track in tracks)
            return map_tree(lambda _: next(parts), self.fields["obs"])

        return collections.deque(
            {"stream": stream, "obs": observation(i), "next_obs": observation(i + 1)}
            for i in range(first, n)
        )

    def track(self, leaf, count):
        """The leaf of each of `count` observations."""
        name, shape = leaf
        outer, k, flags = self.index.numbers("IIB")
        assert flags < 128
        self.met.add(("video", video := flags >> 5))
        bare, narrowing, apart = bool(flags & 1), flags >> 1 & 3, bool(flags & 8)
        self.met |= {("bare", bare), ("narrowing", narrowing), ("apart", apart)}
        self.met.add(("stack", None if k == 1 else "first" if outer == 1 else "last"))
        starts, offsets = self.index.counted("I"), self.index.counted("I")
        self.met.add(("starts", bool(starts)))
        starts = starts or range(count)
        assert len(starts) == count
        size = self.index.number("I")
        assert apart == (self.file.version >= 3 and size >= 4096)
        if apart:
            data, listed_tags = read_apart(self.index, size, self.content, flags & 16)
        else:
            data = self.index.take(size)

        itemsize = 1 if narrowing else stored_type(name).itemsize
        frame_size = itemsize * math.prod(shape) // (2 if video else k)
        if bare:
            assert not offsets
            frames = array(data).reshape(-1 if frame_size else starts[-1] + k, frame_size)
            tags = {}
        else:
            row = shape[1] if video else row_size(shape, itemsize, outer, k)
            records = Records(frame_size, row, self.met)
            frames, tags = decode_frames(records, offsets, data)
        if apart:
            assert listed_tags == dict(tags)

        def observation(start):
            values = np.stack([frames[start + i].reshape(outer, -1) for i in range(k)], 1)
            if video:
                values = from_planes(values, shape[1], video)
            if narrowing:
                assert name == "<f4"
                values = WIDENINGS[narrowing](values.astype(np.float32))
            return self.value(values.tobytes(), leaf)

        return [observation(start) for start in starts]


def decode(content):
    decoder = Decoder(content)
    if decoder.fields is not None:
        decoder.state()
    assert not decoder.index.left
    decoder.entries()
    return decoder.file
