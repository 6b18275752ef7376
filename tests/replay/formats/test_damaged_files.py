"""A file that is cut, changed, forged or too new is refused by name."""

import contextlib
import json
import pickle
import struct
from pathlib import Path

import numpy as np
import pytest

from fastframes import ReplayBuffer
from tests.replay import forging, make_data
from tests.replay.checks import everything
from tests.support import MIB, in_subprocess, spare_memory

CONTENT = make_data.FILE.read_bytes()
PAYLOAD = forging.payload_of(CONTENT)


def with_checksums(payload, version=make_data.VERSION):
    return forging.with_checksums(CONTENT, payload, version)


def test_the_checksums_are_as_documented():
    assert forging.crc32c(b"123456789") == 0xE3069283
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
    assert_refused(with_checksums(b"anything", version=99), "version 99.*upgrade")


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


def forged_headers(path):
    texts = [json.dumps(header) for header in forging.variations(json.loads(PAYLOAD[8:HEADER_END]))]
    refusals = []
    with spare_memory(256 * MIB):
        for text in [*texts, "[" * 100_000, "{", "\xff"]:
            print(text[:1000], flush=True)
            header = forging.text(text.encode("latin-1"))
            refusals.append(refused_or_usable(path, header + PAYLOAD[HEADER_END:]))
    assert np.mean(refusals) > 0.5


@pytest.mark.parametrize("check", [forged_bodies, forged_headers])
@pytest.mark.long
def test_valid_checksums_are_not_trusted(check, tmp_path):
    in_subprocess(check, str(tmp_path / "buffer.ffrb"))
