"""The section "Records" of docs/file-format.md. A frame is a flat array of bytes."""

from typing import NamedTuple

import lz4.block
import numpy as np

from tests.format.blocks import Cursor

RAW, LZ4, DELTA, EDGES, EDGES_ROWS, RUNS, DENSE, BARE, PREDICTED_KEY, PREDICTED_LINK = range(10)


def array(data):
    return np.frombuffer(data, np.uint8)


def sums_down(operation, values, width):
    """Combine each value with the result `width` before it."""
    rows = np.pad(values, (0, -len(values) % width)).reshape(-1, width)
    return operation.accumulate(rows, dtype=np.uint8).ravel()[: len(values)]


class Picture(NamedTuple):
    pixels: int
    stride: int
    strip: int
    channels: int
    flags: int


class Records:
    """Decodes the records of one track in order, and adds what it meets to the set `met`."""

    def __init__(self, size, row_size, met):
        self.size, self.row_size, self.met = size, row_size, met
        self.picture = None  # Of the last key, if that was predicted.

    def tag(self, data):
        tag = data.number("B")
        self.met.add(("tag", tag))
        return tag

    def key(self, data):
        self.picture = None
        tag = self.tag(data)
        body = Cursor(data.take(self.size if tag == BARE else data.leb128()))
        if tag in (RAW, BARE):
            return array(body.data)
        if tag == LZ4:
            return array(lz4.block.decompress(body.data, uncompressed_size=self.size))
        if tag == PREDICTED_KEY:
            self.picture = Picture(*body.numbers("IIHBB"))
            return self.strips(body.take(body.left), "key")
        assert tag in (EDGES, EDGES_ROWS)
        frame = np.bitwise_xor.accumulate(self.delta(body))
        return sums_down(np.bitwise_xor, frame, self.row_size) if tag == EDGES_ROWS else frame

    def link(self, data, before):
        """`data` ends where the link does."""
        if not data.left:
            self.met.add(("empty link", "predicted" if self.picture else "delta"))
            return before
        if self.picture:
            assert self.tag(data) == PREDICTED_LINK
            return before + self.strips(data.take(data.leb128()), "link")
        if data.data[data.at] == RUNS:
            before = before ^ self.runs(data)
        return before ^ self.delta(data)

    def runs(self, data):
        change, at = np.zeros(self.size, np.uint8), 0
        self.tag(data)
        for _ in range(data.leb128()):
            skip, length, value = data.numbers("HBB")
            at += skip + length
            change[at - length : at] = value
        assert at <= self.size
        return change

    def delta(self, data):
        """The bytes to XOR, from a delta that takes the rest of `data`."""
        change = np.zeros(self.size, np.uint8)
        if data.left:
            tag, count = self.tag(data), data.leb128()
            assert tag in (DELTA, DENSE)
            words = np.cumsum(array(data.take(count)), dtype=int) if tag == DELTA else range(count)
            masks = np.unpackbits(array(data.take(count))[:, None], axis=1, bitorder="little")
            entries, bits = np.nonzero(masks)
            places = 8 * np.asarray(words, int)[entries] + bits
            np.bitwise_xor.at(change, places, array(data.take(len(places))))
        assert not data.left
        return change

    def strips(self, body, kind):
        pixels, _, strip, channels, flags = self.picture
        side_by_side, transformed = bool(flags & 1), bool(flags & 2)
        assert flags < 4 and strip <= 16384 and channels <= 16
        images = np.zeros(self.size, np.uint8).reshape(-1, channels, pixels)
        strips = [image[:, at : at + strip] for image in images for at in range(0, pixels, strip)]
        data = Cursor(body)
        for start, planes in zip(data.numbers(f"{len(strips)}I"), strips, strict=True):
            assert start == data.at
            for plane in planes:
                plane[:] = self.plane(data, len(plane), kind)
        assert not data.left
        if transformed:
            group = 3 if channels % 3 == 0 else 4
            images[:, 0::group] += images[:, 1::group]
            images[:, 2::group] += images[:, 1::group]
            self.met.add(("channels in a colour", group))
        self.met |= {
            ("side by side", (kind, side_by_side)),
            ("colour transform", (kind, transformed)),
            ("several images", len(images) > 1),
            ("several strips", pixels > strip),
        }
        return (images.transpose(0, 2, 1) if side_by_side else images).ravel()

    def plane(self, data, pixels, kind):
        from_above, count = divmod(data.number("H"), 2**15)
        entries = np.frombuffer(data.take(2 * count), "<u2").astype(int)
        blocks = np.cumsum((entries >> 12) + 1) - 1
        codes = (entries[:, None] >> [0, 3, 6, 9] & 7).ravel()
        places = (4 * blocks[:, None] + [0, 2, 1, 3]).ravel()
        widths = codes + (codes == 7)
        starts = np.cumsum(widths) - widths
        packed = array(data.take(int(widths.sum())))
        groups = np.zeros((4 * -(-pixels // 32), 8), np.uint8)
        for width in set(widths.tolist()) - {0}:
            chosen = widths == width
            bits = np.unpackbits(packed[starts[chosen, None] + range(width)], bitorder="little")
            weights = 2 ** np.arange(width)
            weights[-1] *= -1
            groups[places[chosen]] = bits.reshape(-1, 8, width) @ weights % 256
        self.met |= {("width", width) for width in widths.tolist()}
        values, stride = groups.ravel()[:pixels], self.picture.stride
        if count:
            self.met.add(("from above", (kind, bool(from_above))))
        if from_above:
            values[:stride] = np.cumsum(values[:stride], dtype=np.uint8)
            return sums_down(np.add, values, stride)
        return values
