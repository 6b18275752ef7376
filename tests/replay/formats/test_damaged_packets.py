"""A packet that is cut, changed, forged or too new is refused, and adds nothing."""

import contextlib
import json
import pickle
import struct

import numpy as np
import pytest

from fastframes import ReplayBuffer
from tests.replay import forging, make_data
from tests.replay.checks import everything, refused, through_pickle
from tests.support import MIB, in_subprocess, spare_memory

PACKET = make_data.PACKET.read_bytes()
PAYLOAD = forging.payload_of(PACKET)
BODY = 32 + struct.unpack_from("<Q", PAYLOAD, 24)[0]


@pytest.fixture(params=["empty", "holding"])
def buffer(request):
    """Whatever it has refused, it takes the packet afterwards."""
    buffer = make_data.make() if request.param == "holding" else ReplayBuffer(100)
    before = pickle.dumps(buffer)
    yield buffer
    assert pickle.dumps(buffer) == before
    assert len(buffer.ingest(PACKET)) == 60


def test_a_packet_cut_anywhere(buffer):
    for length in [*range(0, len(PACKET), 7), len(PACKET) - 1]:
        with pytest.raises(ValueError, match="the packet is damaged: it is cut short"):
            buffer.ingest(PACKET[:length])


def test_a_bit_flipped_anywhere(buffer):
    for place in [*range(64), *range(64, len(PACKET), 5), *range(-8, 0)]:
        damaged = bytearray(PACKET)
        damaged[place] ^= 1 << place % 8
        with pytest.raises(ValueError, match=r"the packet .*damaged"):
            buffer.ingest(damaged)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (PACKET + PACKET, "past its end"),
        (forging.with_checksums(PACKET, PAYLOAD + b"\0"), "past its end"),
        (forging.with_checksums(PACKET, b"anything", version=99), "version 99.*upgrade"),
        (make_data.FILE.read_bytes(), "not a fastframes packet"),
    ],
    ids=["two joined", "longer", "newer", "a file"],
)
def test_what_is_not_one_packet(buffer, content, message):
    with pytest.raises(ValueError, match=message):
        buffer.ingest(content)


def test_a_damaged_repeat_is_refused_too():
    buffer = ReplayBuffer(100)
    buffer.ingest(PACKET)
    with refused(buffer, ValueError, "damaged"):
        buffer.ingest(PACKET[:-1])


def test_a_packet_is_not_a_file():
    with pytest.raises(ValueError, match="not a fastframes replay buffer"):
        ReplayBuffer.load(make_data.PACKET)


def test_a_damaged_pickle_of_a_writer():
    content = bytearray(make_data.WRITER.read_bytes())
    content[len(content) // 2] ^= 4
    with pytest.raises(ValueError, match="the pickled writer is damaged"):
        pickle.loads(content)


def refused_or_usable(payload, holding):
    buffer = through_pickle(holding) if holding else ReplayBuffer(100)
    before = buffer.ids
    try:
        buffer.ingest(forging.with_checksums(PACKET, payload))
    except ValueError as refusal:
        assert "the packet" in str(refusal)
        assert buffer.ids == before
        return True
    with contextlib.suppress(ValueError):
        everything(buffer)
    assert through_pickle(buffer).ids == buffer.ids
    return False


def forged_descriptions():
    texts = [json.dumps(fields) for fields in forging.variations(json.loads(PAYLOAD[32:BODY]))]
    refusals, holding = [], make_data.make()
    with spare_memory(256 * MIB):
        for i, text in enumerate([*texts, "[" * 100_000, "{", "\xff"]):
            print(text[:1000], flush=True)
            payload = PAYLOAD[:24] + forging.text(text.encode("latin-1")) + PAYLOAD[BODY:]
            refusals.append(refused_or_usable(payload, holding if i % 3 == 0 else None))
    assert np.mean(refusals) > 0.9


def test_a_description_with_valid_checksums_is_not_trusted():
    in_subprocess(forged_descriptions)
