"""`spill=`, files that are written as their frames come, and content larger than the memory."""

import contextlib
import errno
import os
import resource
from pathlib import Path

import numpy as np
import psutil
import pytest

from fastframes import Dataset, ReplayBuffer
from fastframes._replay.stores.streaming import writing
from tests.replay.checks import assert_alike, assert_batch, everything
from tests.replay.counting import add_counting, assert_intact
from tests.support import MIB, assert_same, in_subprocess, limited


def frames_of(episode, size=128):
    return np.random.default_rng(episode).integers(256, size=(33, size, size), dtype=np.uint8)


def add_noise(buffer, episodes):
    for episode in episodes:
        buffer.add_episode(frames_of(episode), 32 * episode + np.arange(32), np.zeros(32), True)


def assert_noise(batch):
    for action, obs, next_obs in zip(batch.action, batch.obs, batch.next_obs, strict=True):
        assert_same(np.stack([obs, next_obs]), frames_of(action // 32)[action % 32 :][:2])


def mapped_bytes(folder):
    maps = psutil.Process().memory_maps(grouped=False)
    return sum(each.size for each in maps if each.path.startswith(str(folder)))


def test_it_behaves_as_a_buffer_in_memory(either_class, tmp_path):
    spilled, plain = (
        either_class(400, spill=s, max_bytes=1e5, seed=0) for s in (tmp_path / "new", None)
    )
    for step in range(0, 600, 6):
        for buffer in spilled, plain:
            add_counting(buffer, step, 6)
        assert_batch(spilled.sample(5, n_step=3), plain.sample(5, n_step=3))
    assert spilled.nbytes == plain.nbytes
    assert spilled.stats()["mapped_nbytes"] > plain.nbytes / 2
    assert_alike(spilled, plain)
    spilled.save(tmp_path / "saved")
    loaded = ReplayBuffer.load(tmp_path / "saved", spill=tmp_path)
    assert loaded.stats()["mapped_nbytes"] == spilled.stats()["mapped_nbytes"]
    assert_alike(loaded, plain)


def test_eviction_frees_the_disk_and_no_file_has_a_name(tmp_path):
    buffer = ReplayBuffer(320, spill=tmp_path)
    add_noise(buffer, range(10))
    kept = buffer.subset(range(32))
    add_noise(buffer, range(10, 80))
    assert 5 * MIB < mapped_bytes(tmp_path) < 14 * MIB  # 43 have passed through.
    assert list(tmp_path.iterdir()) == []
    assert_noise(kept.sample(4))
    buffer.clear()
    del kept
    assert mapped_bytes(tmp_path) <= MIB
    del buffer
    assert mapped_bytes(tmp_path) == 0


def fill_the_disk(folder):
    buffer = ReplayBuffer(10_000, spill=folder)
    add_noise(buffer, range(3))
    with limited(resource.RLIMIT_FSIZE, 1000):
        add_noise(buffer, [3])  # It stays in memory.
        for _ in range(2):
            with pytest.raises(OSError, match=f"spill folder '{folder}'") as refusal:
                add_noise(buffer, [4])
        assert (refusal.value.errno, len(buffer)) == (errno.EFBIG, 128)
        assert_noise(everything(buffer))
    add_noise(buffer, [4])
    assert_noise(everything(buffer))
    assert buffer.stats()["mapped_nbytes"] == buffer.stats()["bytes"]["frames"]


def test_a_full_disk_refuses_the_add_and_loses_nothing(tmp_path):
    in_subprocess(fill_the_disk, str(tmp_path))


def add_on_both_sides_of_a_fork(folder):
    buffer, (read, write) = ReplayBuffer(10_000, spill=folder), os.pipe()
    add_counting(buffer, 0, 50)
    if (child := os.fork()) == 0:
        os.read(read, 1)
    add_counting(buffer, 1000 if child else 2000, 100)
    if child:
        os.write(write, b"x")
        assert os.waitpid(child, 0)[1] == 0
    assert_intact(everything(buffer))


def test_a_forked_child_does_not_write_over_its_parent(tmp_path):
    in_subprocess(add_on_both_sides_of_a_fork, str(tmp_path))


def test_a_folder_that_cannot_be_one_is_refused_at_once(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(NotADirectoryError, match="spill must be a folder"):
        ReplayBuffer(9, spill=tmp_path / "file")
    with pytest.raises(TypeError, match="spill must be the path of a folder"):
        ReplayBuffer(9, spill=True)


def hold_five_times_the_memory(folder):
    frames_of(0)
    spare, path = 16 * MIB, Path(folder, "data")
    with limited(resource.RLIMIT_DATA, psutil.Process().memory_info().data + spare):
        with pytest.raises(MemoryError):
            add_noise(ReplayBuffer(10**6, threads=1), range(160))
        buffer = ReplayBuffer(10**6, spill=folder, threads=1)
        add_noise(buffer, range(160))
        buffer.save(path)
        assert path.stat().st_size > 5 * spare
        for source in buffer, Dataset.open(path, threads=1):
            for batch in source.batches(32, epochs=1, prefetch=0):
                assert_noise(batch[:2])


@pytest.mark.long
def test_content_of_five_times_the_memory_allowed(tmp_path):
    in_subprocess(hold_five_times_the_memory, str(tmp_path))


def test_a_streamed_file_is_whole_or_absent(tmp_path):
    with contextlib.suppress(ZeroDivisionError), writing(tmp_path / "data") as buffer:
        add_noise(buffer, range(3))
        raise ZeroDivisionError
    assert list(tmp_path.iterdir()) == []
    with writing(tmp_path / "data") as buffer:
        add_noise(buffer, range(5))
        buffer.add(frames_of(5)[0], 160, 0, frames_of(5)[1], False)
    assert (tmp_path / "data").stat().st_size < 1.01 * 167 * 128 * 128
    for source in ReplayBuffer.load(tmp_path / "data"), Dataset.open(tmp_path / "data"):
        assert len(source) == 161
        assert_noise(everything(source))
