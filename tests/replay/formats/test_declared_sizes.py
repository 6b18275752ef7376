"""A few hundred bytes that declare a huge size are refused before anything is allocated for it."""

import json
import struct
from pathlib import Path

import numpy as np
import pytest

from fastframes import PrioritizedReplayBuffer, ReplayBuffer, TransitionWriter
from fastframes._replay.reading.compressed import BatchDecoder
from fastframes._replay.stores.shards import sample_compressed
from tests.replay import forging
from tests.support import MIB, in_subprocess, noise, spare_memory

# A blank frame of any size really does fit in a few bytes, so this one is noise.
FRAME = noise(np.random.default_rng(0), (128,))
HUGE = [struct.pack("<I", 2**28), struct.pack("<I", 2**32 - 1), struct.pack("<Q", 2**40)]


def small(kind, path):
    """Valid bytes, where their description starts, and a call that reads such bytes."""
    writer, buffer = TransitionWriter(), PrioritizedReplayBuffer(4e9)
    writer.add(FRAME, 0, 0, FRAME + 1, False, priority=1)
    packet = writer.flush()
    buffer.ingest(packet)
    if kind == "packet":
        return packet, 24, lambda content: ReplayBuffer(4e9).ingest(content)
    if kind == "batch":
        return (
            bytes(sample_compressed(buffer, 1)),
            0,
            lambda content: BatchDecoder().decode([content]),
        )

    def load(content):
        Path(path).write_bytes(content)
        return ReplayBuffer.load(path)

    buffer.save(path)
    return Path(path).read_bytes(), 0, load


def forger(content):
    version = struct.unpack_from("<I", content, 8)[0]
    return lambda payload: forging.with_checksums(content, payload, version)


def every_number_made_huge(kind, path):
    content, _, read = small(kind, path)
    payload, forge, refusals = forging.payload_of(content), forger(content), 0
    read(forge(payload))
    with spare_memory(16 * MIB):  # Trusting any of them would be a MemoryError.
        for place in range(len(payload)):
            for huge in HUGE:
                try:
                    read(forge(payload[:place] + huge + payload[place + len(huge) :]))
                except ValueError:
                    refusals += 1
        with pytest.raises(ValueError, match="impossible length"):
            read(content[:16] + HUGE[1] + content[20:])
    assert refusals > 2 * (len(payload) - 2 * FRAME.size)  # Pixels may be anything.


def every_shape_made_huge(kind, path):
    content, start, read = small(kind, path)
    payload, forge = forging.payload_of(content), forger(content)
    end = start + 8 + struct.unpack_from("<Q", payload, start)[0]
    with spare_memory(16 * MIB):
        for part in ("obs", "reward", "action"):
            for shape in ([2**24], [2, 2**23], [2**28, 2**28], [2**62]):
                description = json.loads(payload[start + 8 : end])
                description.get("fields", description)[part]["leaf"][1] = shape
                text = forging.text(json.dumps(description).encode())
                with pytest.raises(ValueError, match="damaged"):
                    read(forge(payload[:start] + text + payload[end:]))


@pytest.mark.parametrize("kind", ["file", "packet", "batch"])
@pytest.mark.parametrize(
    "check", [pytest.param(every_number_made_huge, marks=pytest.mark.long), every_shape_made_huge]
)
def test_a_huge_size_is_refused_under_a_memory_cap(check, kind, tmp_path):
    in_subprocess(check, kind, str(tmp_path / "buffer.ffrb"))
