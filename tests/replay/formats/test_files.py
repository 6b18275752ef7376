"""Saving, loading and pickling."""

import copy
import errno
import os
import pickle
import resource
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from fastframes import PrioritizedReplayBuffer, ReplayBuffer
from tests.replay import make_data
from tests.replay.checks import assert_alike, assert_batch, everything, through_file, through_pickle
from tests.replay.counting import add_counting, assert_intact
from tests.replay.model import Model
from tests.replay.sources import Field, fill
from tests.support import MIB, in_subprocess, limited, noise, spare_memory


@pytest.fixture
def path(tmp_path):
    return tmp_path / "buffer.ffrb"


@pytest.fixture(
    params=[through_file, through_pickle, lambda buffer, _: copy.deepcopy(buffer)],
    ids=["file", "pickle", "deepcopy"],
)
def duplicate(request, path):
    return lambda buffer: request.param(buffer, path)


def test_a_copy_goes_on_exactly_as_the_original(duplicate):
    original = make_data.make()
    original.sample_sequences(3, 4)
    other = duplicate(original)
    assert other.stats() == original.stats()
    for step in make_data.steps(80, 200):
        assert other.add(**step | {"priority": None}) == original.add(**step | {"priority": None})
        assert_batch(other.sample(3), original.sample(3))
    assert_batch(other.sample_sequences(9, 4), original.sample_sequences(9, 4))
    assert other.stats() == original.stats()


def test_a_buffer_that_was_never_added_to_keeps_its_options(either_class, duplicate):
    options = {"stack_size": 2, "stack_axis": -1, "dtypes": {"action": "int8"}, "codec": "lz4"}
    original = either_class(50, n_step=3, gamma=0.5, max_bytes=MIB, **options)
    other = duplicate(original)
    for buffer in (original, other):
        fill(buffer, 60, Field("H,W,k", 2))
    assert_alike(other, original)
    assert other.stats() == original.stats()


def test_keys_are_kept_whatever_they_are(duplicate):
    obs = {'quote"\\': 1, "\x00\n": 2, "é🎮": (3,), "1": 4, 1: 5, "": 6}
    original = ReplayBuffer(5)
    original.add(obs, 0, 0, obs, False)
    assert_alike(duplicate(original), original)


def test_load_returns_the_class_that_was_saved(either_class, path):
    either_class(5).save(str(path))
    for cls in (ReplayBuffer, PrioritizedReplayBuffer):
        assert type(cls.load(str(path))) is either_class


class Annotated(ReplayBuffer):
    def __init__(self, note):
        super().__init__(5)
        self.note = note


def test_a_pickled_subclass_keeps_its_type_and_attributes():
    original = Annotated("kept")
    fill(original, 3)
    other = through_pickle(original)
    assert other.note == "kept"
    assert_alike(other, original)


def test_the_file_is_no_larger_than_the_buffer(path):
    buffer = ReplayBuffer(2000)
    add_counting(buffer, 0, 2000)
    buffer.save(path)
    assert path.stat().st_size < buffer.nbytes
    assert len(pickle.dumps(buffer)) < path.stat().st_size + 1000


@pytest.mark.parametrize("suffix", [".ffrb", ".pickle"])
def test_format_1_still_loads(suffix):
    kept = make_data.FOLDER / f"buffer-v1{suffix}"
    buffer = ReplayBuffer.load(kept) if suffix == ".ffrb" else pickle.loads(kept.read_bytes())
    model = Model(70)
    for id, step in enumerate(make_data.steps(0, 90)):
        model.add(**step)
        if id >= 80:
            buffer.add(**step)
        if id >= 79:
            assert_batch(buffer.get(buffer.ids), model.get(model.ids, 2, 0.5))
    batch = buffer.sample(500)
    np.testing.assert_allclose(batch.weight, model.weights(batch.ids, 1, 0.4), rtol=1e-5)


@pytest.mark.parametrize("suffix", [".ffrb", ".pickle"])
@pytest.mark.parametrize("version", [2, 3, 4])
def test_later_formats_still_load(version, suffix):
    kept = make_data.FOLDER / f"buffer-v{version}{suffix}"
    buffer = ReplayBuffer.load(kept) if suffix == ".ffrb" else pickle.loads(kept.read_bytes())
    model = Model(70)
    for step in make_data.steps():
        model.add(**step)
    for step in make_data.steps(10, 70):
        model.add(**step | {"stream": ("writer", step["stream"])})
    assert len(buffer.ingest((make_data.FOLDER / "packet-v1.bin").read_bytes())) == 0
    assert_batch(buffer.get(buffer.ids), model.get(model.ids, 2, 0.5))
    batch = buffer.sample(500)
    np.testing.assert_allclose(batch.weight, model.weights(batch.ids, 1, 0.4), rtol=1e-5)


def load_without_pickle(path):
    looked_up = []
    sys.addaudithook(lambda event, _: event.startswith("pickle.") and looked_up.append(event))
    assert len(ReplayBuffer.load(path)) == 70
    assert not looked_up


def test_loading_unpickles_nothing():
    in_subprocess(load_without_pickle, str(make_data.FILE))


def test_paths_that_cannot_be_used(tmp_path):
    missing = tmp_path / "no folder" / "buffer"
    for call in (ReplayBuffer.load, ReplayBuffer(5).save):
        with pytest.raises(FileNotFoundError, match="no folder"):
            call(missing)
        with pytest.raises(IsADirectoryError):
            call(tmp_path)
    assert not list(tmp_path.iterdir())


def test_saving_keeps_a_link_and_its_target_s_permissions(path, tmp_path):
    path.touch(0o600)
    (link := tmp_path / "latest").symlink_to(path)
    make_data.make().save(link)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o600
    assert len(ReplayBuffer.load(path)) == 70


def save_where_there_is_no_room(path, unnamed_files):
    """A limit on file size makes writes fail part of the way through, as a full disk does."""
    if not unnamed_files:
        del os.O_TMPFILE
    buffer = ReplayBuffer(3000, codec="none")
    add_counting(buffer, 0, 10)
    buffer.save(path)
    earlier = Path(path).read_bytes()
    add_counting(buffer, 10, 1000)
    size = len(pickle.dumps(buffer))
    for room in (0, 10, size // 2, size - 1000):
        with pytest.raises(OSError) as failure, limited(resource.RLIMIT_FSIZE, room):
            buffer.save(path)
        assert failure.value.errno == errno.EFBIG
        assert Path(path).read_bytes() == earlier
        assert os.listdir(Path(path).parent) == [Path(path).name]
    assert_alike(through_file(buffer, path), buffer)


@pytest.mark.parametrize("unnamed_files", [True, False])
def test_a_full_disk_leaves_the_earlier_file_whole(path, unnamed_files):
    in_subprocess(save_where_there_is_no_room, str(path), unnamed_files)


def kill_savers(path):
    buffer, rng, newest = (
        ReplayBuffer(600, codec="none", threads=1),
        np.random.default_rng(0),
        set(),
    )
    add_counting(buffer, 0, 600)
    start = time.perf_counter()
    buffer.save(path)
    one_save = time.perf_counter() - start
    kills = 0
    while kills < 25 or len(newest) < 4:  # Some saves must get through, however busy the disk is.
        child = os.fork()
        while not child:
            add_counting(buffer, buffer.ids.stop, 10)
            buffer.save(path)
        time.sleep(rng.uniform(0, one_save * (4 + kills / 5)))
        os.kill(child, signal.SIGKILL)
        assert os.waitpid(child, 0)[1] == signal.SIGKILL
        buffer = ReplayBuffer.load(path)
        assert len(buffer) == 600
        assert_intact(everything(buffer))
        newest.add(buffer.ids.stop)
        kills += 1


@pytest.mark.long
def test_a_process_killed_at_random_moments_leaves_a_whole_file(path):
    in_subprocess(kill_savers, str(path))


def round_trip_noise(path, mebibytes):
    def frame(number):
        return noise(np.random.default_rng(number), (1024, 1024))

    def check(loaded):
        assert loaded.ids == range(mebibytes)
        for id in loaded.ids:
            assert_batch(loaded.get([id]), {"obs": [frame(id)], "next_obs": [frame(id + 1)]})

    buffer = ReplayBuffer(mebibytes, threads=1)
    for id in range(mebibytes):
        buffer.add(frame(id), 0, 0, frame(id + 1), False)
    with spare_memory(16 * MIB):
        buffer.save(path)
    assert os.path.getsize(path) > mebibytes * MIB
    with open(f"{path}.pickle", "wb") as file:
        pickle.dump(buffer, file, protocol=4)
    del buffer
    check(ReplayBuffer.load(path))
    with open(f"{path}.pickle", "rb") as file:
        check(pickle.load(file))


@pytest.mark.parametrize("mebibytes", [64, pytest.param(4100, marks=pytest.mark.slow)])
@pytest.mark.long
def test_saving_makes_no_second_copy(path, mebibytes):
    try:
        in_subprocess(round_trip_noise, str(path), mebibytes, timeout=1200)
    finally:
        for file in path.parent.iterdir():
            file.unlink()
