"""A file that is cut, changed, forged or too new is refused by name."""

import contextlib
import json
import pickle
import struct
from pathlib import Path

import numpy as np
import pytest

from fastframes import ReplayBuffer
from tests.replay import make_data
from tests.replay.checks import everything
from tests.support import MIB, in_subprocess, spare_memory

CONTENT = make_data.FILE.read_bytes()
PAYLOAD = CONTENT[24:-8]  # It is a preamble, one block and the empty one that ends a file.


def _crc_of_byte(crc):
    for _ in range(8):
        crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    return crc


_CRC_TABLE = [_crc_of_byte(byte) for byte in range(256)]


def crc32c(data, crc=0):
    crc ^= 0xFFFFFFFF
    for byte in data:
        crc = _CRC_TABLE[(crc ^ byte) & 255] ^ crc >> 8
    return crc ^ 0xFFFFFFFF


def with_checksums(payload, version=1):
    """A file as docs/file-format.md lays it out."""
    content = CONTENT[:8] + struct.pack("<I", version)
    content += struct.pack("<I", crc := crc32c(content))
    for block in (payload, b""):
        length = struct.pack("<I", len(block))
        content += length + struct.pack("<I", crc := crc32c(length + block, crc)) + block
    return content


def test_the_checksums_are_as_documented():
    assert crc32c(b"123456789") == 0xE3069283
    assert with_checksums(PAYLOAD) == CONTENT


@pytest.fixture
def assert_refused(tmp_path):
    def assert_refused(content, message):
        path = tmp_path / "buffer.ffrb"
        path.write_bytes(content)
        with pytest.raises(ValueError, match=message) as refusal:
            ReplayBuffer.load(path)
        assert str(path) in str(refusal.value)

    return assert_refused


def places(step):
    return [*range(64), *range(64, len(CONTENT), step), *range(len(CONTENT) - 20, len(CONTENT))]


def test_a_file_cut_anywhere(assert_refused):
    for length in places(37):
        assert_refused(CONTENT[:length], "cut short")


def test_a_bit_flipped_anywhere(assert_refused):
    for place in places(11):
        damaged = bytearray(CONTENT)
        damaged[place] ^= 1 << place % 8
        assert_refused(damaged, "damaged")


def test_bytes_past_the_end(assert_refused):
    assert_refused(CONTENT + b"\0", "past its end")
    assert_refused(with_checksums(PAYLOAD + b"\0"), "past its end")


def test_another_kind_of_file(assert_refused):
    for content in (make_data.PICKLE.read_bytes(), b"some text\n" * 99, bytes(4096)):
        assert_refused(content, "not a fastframes replay buffer")


def test_a_newer_file(assert_refused):
    assert_refused(with_checksums(b"anything", version=2), "version 2.*upgrade")


def test_a_damaged_pickle():
    content = bytearray(make_data.PICKLE.read_bytes())
    content[len(content) // 2] ^= 4
    with pytest.raises(ValueError, match="damaged"):
        pickle.loads(content)


def refused_or_usable(path, payload):
    """Whether a file with valid checksums is refused. If it loads, using it must not crash."""
    Path(path).write_bytes(with_checksums(payload))
    try:
        buffer = ReplayBuffer.load(path)
    except ValueError as refusal:
        assert path in str(refusal)
        return True
    with contextlib.suppress(ValueError, TypeError):
        everything(buffer)
        buffer.sample_sequences(4, 3, boundary="cross")
        for step in make_data.steps(80, 90):
            buffer.add(**step)
        buffer.sample(8)
    return False


HEADER_END = 8 + struct.unpack_from("<Q", PAYLOAD)[0]


def forged_bodies(path):
    rng, refusals = np.random.default_rng(0), []
    with spare_memory(256 * MIB):
        for place in rng.integers(HEADER_END, len(PAYLOAD) - 4, 600):
            payload = bytearray(PAYLOAD)
            patch = [b"\xff" * 4, bytes(4), rng.bytes(1), bytes([payload[place] ^ 1])][place % 4]
            payload[place : place + len(patch)] = patch
            refusals.append(refused_or_usable(path, payload))
    assert any(refusals) and not all(refusals)


def variations(value):
    """`value` with any one part replaced or left out."""
    yield from (None, -1, 2**63, 1e400, "O", [], [2**40, 2**40], {})
    if isinstance(value, dict):
        for key in value:
            yield {other: part for other, part in value.items() if other != key}
            yield from (value | {key: part} for part in variations(value[key]))
    elif isinstance(value, list):
        for i, item in enumerate(value):
            yield value[:i] + value[i + 1 :]
            yield from ([*value[:i], part, *value[i + 1 :]] for part in variations(item))


def forged_headers(path):
    texts = [json.dumps(header) for header in variations(json.loads(PAYLOAD[8:HEADER_END]))]
    refusals = []
    with spare_memory(256 * MIB):
        for text in [*texts, "[" * 100_000, "{", "\xff"]:
            print(text[:1000], flush=True)
            header = struct.pack("<Q", len(text)) + text.encode("latin-1")
            refusals.append(refused_or_usable(path, header + PAYLOAD[HEADER_END:]))
    assert np.mean(refusals) > 0.5


@pytest.mark.parametrize("check", [forged_bodies, forged_headers])
def test_valid_checksums_are_not_trusted(check, tmp_path):
    in_subprocess(check, str(tmp_path / "buffer.ffrb"))
