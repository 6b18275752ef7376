"""Whether a video file's blocks are whole, for the containers in which FFmpeg doesn't tell."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import numpy as np

_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_LONGEST_OGG_PAGE = 65307
_VCD_SECTOR, _VCD_PADDING = 2324, 20


def is_whole(path: Path, container: str, stream_id: int) -> bool:
    """`container` is the first of FFmpeg's names. One that has no check here counts as whole."""
    checks: dict[str, Callable[[BinaryIO, int], bool]] = {
        "asf": _asf,
        "avi": _avi,
        "mov": _mp4,
        "mpeg": _program_stream,
        "mpegts": functools.partial(_transport_stream, pid=stream_id),
        "ogg": _ogg,
    }
    if container not in checks:
        return True
    with path.open("rb") as file:
        return checks[container](file, path.stat().st_size)


def _read(file: BinaryIO, position: int, count: int) -> bytes:
    file.seek(max(position, 0))
    return file.read(count)


def _avi(file: BinaryIO, size: int) -> bool:
    """A chunk is four letters, a length and its content. RIFF and LIST hold further chunks."""
    position = end = 0
    while position < size:
        header = _read(file, position, 8)
        name, length = header[:4], int.from_bytes(header[4:], "little")
        if name == b"RIFF":
            # A writer that can't seek leaves the length open.
            end = size if length in (0, 0xFFFFFFFF) else position + 8 + length
        elif position >= end:  # Cameras pad their files.
            break
        elif not name.replace(b" ", b"").isalnum():
            return False
        position += 12 if name in (b"RIFF", b"LIST") else 8 + length + length % 2
    return end <= size and position <= size + 1


def _mp4(file: BinaryIO, size: int) -> bool:
    """A box is a length, four letters and its content. The frames are in those named "mdat"."""
    position = 0
    while position + 8 <= size:
        header = _read(file, position, 16)
        length = int.from_bytes(header[:4], "big")
        if length == 1:
            length = int.from_bytes(header[8:], "big")
        if length < 8:  # It goes on to the file's end.
            break
        position += length
        if position > size:
            return header[4:8] != b"mdat"
    return True


def _program_stream(file: BinaryIO, size: int) -> bool:
    """A block is 00 00 01, its kind and, but for a pack's header and the end mark, its length."""
    if _read(file, 0, 4) != b"\0\0\1\xba":  # It is wrapped in some maker's own format.
        return True
    position = 0
    while position < size:
        header = _read(file, position, 14).ljust(14, b"\xff")
        if header[:4] == b"\0\0\1\xba":
            position += 14 + header[13] % 8 if header[4] >> 6 == 1 else 12  # MPEG-2, or MPEG-1.
        elif header[:4] == b"\0\0\1\xb9":
            position += 4
        elif header[:3] == b"\0\0\1" and header[3] > 0xBA:
            position += 6 + int.from_bytes(header[4:6], "big")
        elif position % _VCD_SECTOR in (0, _VCD_SECTOR - _VCD_PADDING) and size % _VCD_SECTOR == 0:
            position += _VCD_SECTOR - position % _VCD_SECTOR  # A video CD has zeros here.
        else:
            return False
    return position == size


def _transport_stream(file: BinaryIO, size: int, pid: int) -> bool:
    """A packet is 188 bytes that start with 0x47. Some files add 4 before each, or 16 after.

    Those of one stream, which has the number `pid`, count up modulo 16.
    """
    head = _read(file, 0, 1 << 16)
    # Each is the first packet's place, the distance to the next, and the bytes before a packet.
    layouts = (
        (start, stride, before)
        for start in range(len(head))
        for stride, before in ((188, 0), (192, 4), (204, 0))
        if start >= before and set(head[start : start + 5 * stride : stride]) == {0x47}
    )
    start, stride, before = next(layouts, (0, 188, 0))
    if (size - start + before) % stride:
        return False
    last = np.zeros(0, np.uint8)
    for position in range(start, size, stride << 14):
        block = _read(file, position, stride << 14)
        packets = np.frombuffer(block + bytes(-len(block) % stride), np.uint8).reshape(-1, stride)
        if np.any(packets[:, 0] != 0x47):
            return False
        is_ours = (packets[:, 1] % 32 == pid >> 8) & (packets[:, 2] == pid % 256)
        ours = packets[is_ours, :6]
        restarts = (ours[:, 3] & 0x20 > 0) & (ours[:, 4] > 0) & (ours[:, 5] >= 0x80)
        counts = np.concatenate([last if len(last) else ours[:1, 3], ours[:, 3]]) % 16
        if np.any((np.diff(counts) % 16 > 1) & ~restarts):
            return False
        last = counts[-1:]
    return True


def _asf(file: BinaryIO, size: int) -> bool:
    """The header gives the file's size, unless it was written as a broadcast."""
    head = _read(file, 0, 1 << 16)
    properties = head[head.find(_ASF_FILE_PROPERTIES) :]
    if len(properties) < 92 or properties[88] & 1:
        return True
    return int.from_bytes(properties[40:48], "little") <= size


def _ogg(file: BinaryIO, size: int) -> bool:
    """The last page has a flag that says so, and a table of the lengths of its parts."""
    tail = _read(file, size - _LONGEST_OGG_PAGE, _LONGEST_OGG_PAGE)
    page = tail[tail.rfind(b"OggS\0") :]
    if len(page) < 27:
        return False
    return bool(page[5] & 4) and 27 + page[26] + sum(page[27 : 27 + page[26]]) <= len(page)
