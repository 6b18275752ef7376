"""The sections "Blocks" and "Frames" of docs/file-format.md."""

import struct

from tests.replay.forging import crc32c

MAGIC = bytes.fromhex("89 46 46 52 42 0d 0a 1a")
FRAMES_MARK = 2**31
PIECE = 8192


class ChecksumError(Exception):
    pass


class Cursor:
    """Reads bytes and little-endian numbers in order, and never past the end."""

    def __init__(self, data):
        self.data, self.at = data, 0

    @property
    def left(self):
        return len(self.data) - self.at

    def take(self, size):
        assert 0 <= size <= self.left
        self.at += size
        return self.data[self.at - size : self.at]

    def numbers(self, codes):
        return struct.unpack("<" + codes, self.take(struct.calcsize("<" + codes)))

    def number(self, code):
        return self.numbers(code)[0]

    def counted(self, code):
        """A u32 count, and that many numbers."""
        return self.numbers(f"{self.number('I')}{code}")

    def text(self):
        return self.take(self.number("Q"))

    def leb128(self):
        value = shift = 0
        while (byte := self.number("B")) & 128:
            value |= (byte & 127) << shift
            shift += 7
        return value | byte << shift


def checked(checksum, data, before=0):
    if crc32c(data, before) != checksum:
        raise ChecksumError
    return checksum


def read_blocks(content, magic=MAGIC):
    """The version, the payloads of the blocks, where they end, and their last checksum."""
    file = Cursor(content)
    assert file.take(8) == magic
    version, checksum = file.numbers("II")
    checked(checksum, content[:12])
    if version >= 3 and content[16:20] == struct.pack("<I", FRAMES_MARK):
        _, stored, start = file.numbers("IIQ")
        checksum = checked(stored, struct.pack("<IQ", FRAMES_MARK, start), checksum)
        file.take(start - file.at)
    payloads = []
    while not payloads or payloads[-1]:
        length, stored = file.numbers("II")
        assert length <= 2**20
        payloads.append(file.take(length))
        checksum = checked(stored, struct.pack("<I", length) + payloads[-1], checksum)
    return version, payloads[:-1], file.at, checksum


def read_apart(index, size, content, has_parts):
    """The data of a track that is among the frames, and how many frames each tag stands for."""
    parts = [(0, index.number("Q"))]
    parts += [index.numbers("IQ") for _ in range(index.number("I") if has_parts else 0)]
    ends = [*(start for start, _ in parts[1:]), size]
    data = b"".join(
        content[at : at + end - start] for (start, at), end in zip(parts, ends, strict=True)
    )
    for at in range(0, size, PIECE):
        checked(index.number("I"), data[at : at + PIECE])
    return data, dict(index.numbers("BI") for _ in range(index.number("B")))
