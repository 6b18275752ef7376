import errno
import resource

import numpy as np
import pytest

from fastframes import Dataset, DatasetWriter, ReplayBuffer
from fastframes._replay.stores.salvage import salvage
from tests.replay.growth.episodes import numbers_in, record, steps_of, write
from tests.support import in_subprocess, limited, python

SIDE = 38  # The longer episodes' frames lie apart from their index.


@pytest.mark.long
def test_kills_lose_no_published_episode_and_readers_see_no_half():
    assert int(python("-m", "tests.replay.growth.kills", 45).split()[0]) > 0


@pytest.mark.long
def test_a_file_that_is_cut_at_any_byte_has_its_whole_episodes(path):
    sizes = write(path, [5, 3, 0], side=SIDE)
    content = path.read_bytes()
    with path.open("rb+") as file:
        for size in range(sizes[-1], sizes[0] - 1, -1):
            file.truncate(size)
            whole = int(np.searchsorted(sizes, size, "right")) - 1
            assert len(Dataset.open(path).episodes()) == whole, size
    for size in {
        *range(sizes[1], sizes[1] + 70, 9),
        *range(sizes[0], sizes[-1], 701),
        sizes[2] - 1,
    }:
        path.write_bytes(content[:size])
        kept = numbers_in(path)
        write(path, [7], side=SIDE)
        assert numbers_in(path) == numbers_in(ReplayBuffer.load(path)) == [*kept, 7]


@pytest.mark.long
def test_any_changed_byte_is_refused_and_hurts_only_its_episode(path):
    numbers = [5, 1, 0]
    sizes = write(path, numbers, side=5)
    content = path.read_bytes()
    with path.open("rb+", buffering=0) as file:
        for place, byte in enumerate(content):
            file.seek(place)
            file.write(bytes([byte ^ 1 << place % 8]))
            for read in Dataset.open, ReplayBuffer.load, DatasetWriter:
                with pytest.raises(ValueError, match=r"data\.ffrb"):
                    read(path)
            assert path.stat().st_size == len(content)
            rest, hurt = salvage([str(path)])
            episode = int(np.searchsorted(sizes, place, "right")) - 1
            assert hurt
            assert {*numbers_in(rest)} >= {n for i, n in enumerate(numbers) if i != episode}, place
            file.seek(place)
            file.write(bytes([byte]))


def test_changed_frames_are_found_when_read_and_a_writer_keeps_what_follows(path):
    sizes = write(path, [0, 2, 1], side=SIDE)
    content = bytearray(path.read_bytes())
    content[sizes[1] + 2000] ^= 1
    path.write_bytes(content)
    write(path, [3], side=SIDE)
    for read in Dataset.open, ReplayBuffer.load:
        with pytest.raises(ValueError, match="checksum"):
            numbers_in(read(path))
    assert numbers_in(salvage([str(path)])[0]) == [0, 1, 3]


def test_an_episode_that_is_cut_out_is_damage(path):
    sizes = write(path, [0, 5, 10], side=SIDE)
    content = path.read_bytes()
    path.write_bytes(content[: sizes[1]] + content[sizes[2] :])
    with pytest.raises(ValueError, match=r"is damaged: .*inspect --check"):
        Dataset.open(path)


def _fill_the_disk(name, side, stride):
    from pathlib import Path

    path, refusals = Path(name), 0
    with DatasetWriter(path) as writer:
        record(writer, [0], side)
        for number in range(1, 5):
            published = len(writer)
            calls = [lambda step=step: writer.add(**step) for step in steps_of(number, side)]
            for place, call in enumerate(calls[:1] + [writer.flush] * (number == 3) + calls[1:]):
                for room in range(0, 10**8, stride):
                    with limited(resource.RLIMIT_FSIZE, path.stat().st_size + room):
                        try:
                            call()
                            break
                        except OSError as error:
                            assert error.errno == errno.EFBIG
                    refusals += 1
                    published += number == 3 and place > 1 and len(writer) > published
                    assert len(writer) == len(Dataset.open(path)) == published
            assert numbers_in(path) == list(range(number + 1))
        writer.add(**next(steps_of(9, side)))
        with (
            limited(resource.RLIMIT_FSIZE, path.stat().st_size),
            pytest.raises(OSError, match="takes no more"),
        ):
            writer.close()
    assert len(Dataset.open(path).episodes()) == 6
    assert refusals > 20


@pytest.mark.parametrize(("side", "stride"), [(6, 7), (SIDE, 97), (700, 200_003)])
def test_a_full_disk_refuses_a_call_which_can_then_be_made_again(path, side, stride):
    in_subprocess(_fill_the_disk, str(path), side, stride)
