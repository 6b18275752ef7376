"""A dump or a `state_dict` of a `Storage` loads whole, or is refused."""

import os
import pickle
import shutil
from pathlib import Path

import pytest
import torch
from torchrl import data as rl

from fastframes._replay.stores.frames import FrameStore
from fastframes.compat.torchrl import Storage

from .torchrl_rows import assert_equal, assert_go_on_alike, content, empty, extend, filled, rows

FIRST_RELEASE = Path(__file__).parent / "torchrl-v1"


def loaded(folder, ndim=1):
    buffer = empty(ndim)
    buffer.loads(folder)
    return buffer


def no_room(*_):
    raise OSError("No space left on device")


def test_a_dump_that_fails_leaves_the_earlier_one(tmp_path, monkeypatch):
    (ours, theirs), later = filled(6), empty()
    extend(later, 50, 8)
    ours.dumps(tmp_path)
    (tmp_path / "storage" / "notes.txt").write_text("mine")
    files = sorted(tmp_path.rglob("*"))
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(FrameStore, "save", no_room)
        later.dumps(tmp_path)
    assert_go_on_alike(loaded(tmp_path), theirs)
    later.dumps(tmp_path)
    assert_equal(content(loaded(tmp_path)), rows(50, 8))
    assert sorted(tmp_path.rglob("*")) == files


@pytest.mark.parametrize("moves", [1, 4])
def test_a_dump_that_ends_among_its_renames_is_refused(moves, tmp_path, monkeypatch):
    (ours, theirs), later, replace = filled(6), filled(12)[0], os.replace
    ours.dumps(tmp_path)
    steps = iter([replace] * moves)

    def move(source, target):
        (replace if ".unfinished" in str(target) else next(steps, no_room))(source, target)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "replace", move)
        later.dumps(tmp_path)
    with pytest.raises(ValueError, match="files of two dumps"):
        ours.loads(tmp_path)
    assert_go_on_alike(ours, theirs)
    later.dumps(tmp_path)
    assert_equal(content(loaded(tmp_path)), content(later))


def test_rows_without_their_images_are_refused(tmp_path):
    ours, theirs = filled(6)
    ours.storage.dumps(tmp_path / "early")
    filled(20)[0].storage.dumps(tmp_path / "late")
    os.replace(tmp_path / "early" / "frames.ffrb", tmp_path / "late" / "frames.ffrb")
    for storage, folder in (ours.storage, "late"), (Storage(8), "early"):
        with pytest.raises(ValueError, match="lacks the images of its rows"):
            storage.loads(tmp_path / folder)
    assert_go_on_alike(ours, theirs)


def test_a_dump_without_images_replaces_one_with_them(tmp_path):
    filled(6)[0].dumps(tmp_path)
    plain = empty()
    plain.extend(rows(0, 3).select("action"))
    plain.dumps(tmp_path)
    assert_equal(content(loaded(tmp_path)), content(plain))


@pytest.mark.parametrize("ndim", [1, 2])
@pytest.mark.parametrize("count", [0, 6, 12])
@pytest.mark.parametrize("is_fresh", [False, True])
def test_a_state_dict_outlasts_later_adds(is_fresh, count, ndim):
    ours, theirs = filled(count, ndim)
    state = ours.state_dict()
    for _ in range(2):
        extend(ours, 50, 6)
        ours = empty(ndim) if is_fresh else ours
        ours.load_state_dict(state)
    assert len(ours) == len(theirs)
    for buffer in ours, theirs:
        extend(buffer, 70, 2)
    assert_go_on_alike(ours, theirs)


@pytest.mark.parametrize("ndim", [1, 2])
@pytest.mark.parametrize("count", [0, 6])
@pytest.mark.parametrize("way", ["dumps", "state_dict"])
def test_an_emptied_storage_loads(way, count, ndim, tmp_path):
    emptied, ours, theirs = filled(12, ndim)[0], filled(count, ndim)[0], filled(0, ndim)[1]
    emptied.empty()
    if way == "dumps":
        emptied.dumps(tmp_path)
        ours.loads(tmp_path)
    else:
        ours.load_state_dict(emptied.state_dict())
    assert (len(ours), ours.storage.nbytes) == (0, 0)
    for buffer in ours, theirs:
        extend(buffer, 70, 2)
    assert_go_on_alike(ours, theirs)


def test_a_state_dict_without_images_is_a_copy_too():
    buffer = empty()
    buffer.extend(torch.arange(8))
    state = buffer.state_dict()
    buffer.extend(torch.arange(10, 14))
    buffer.load_state_dict(state)
    assert buffer[:].tolist() == list(range(8))


def test_the_state_of_another_size_is_refused():
    with pytest.raises(ValueError, match=r"shape \(8,\), but max_size is 9"):
        Storage(9).load_state_dict(filled(6)[0].storage.state_dict())


@pytest.mark.parametrize("count", [6, 10])
def test_a_checkpointer_with_hooks(count, tmp_path):
    data = rows(0, count)
    for flag in "done", "terminated", "truncated":
        data["next", flag] = (data["action"] == count - 1)[:, None]
    buffers = []
    for storage in Storage, rl.LazyTensorStorage:
        saved, fresh = (empty(1, storage, checkpointer=rl.FlatStorageCheckpointer()) for _ in "ab")
        saved.extend(data)
        saved.dumps(tmp_path / storage.__name__)
        fresh.extend(data[:2])
        fresh.loads(tmp_path / storage.__name__)
        buffers.append(fresh)
    assert_equal(*map(content, buffers))


@pytest.mark.parametrize("way", ["dump", "state.pt", "storage.pickle"])
def test_what_the_first_release_saved_loads(way, tmp_path):
    storage = Storage(4)
    if way == "dump":
        storage.loads(shutil.copytree(FIRST_RELEASE / way, tmp_path / way))
    elif way == "state.pt":
        storage.load_state_dict(torch.load(FIRST_RELEASE / way))
    else:
        storage = pickle.loads((FIRST_RELEASE / way).read_bytes())
    expected = rows(0, 7).exclude(("next", "reward"))
    storage.set(2, expected[6])
    assert_equal(storage[:], expected[[4, 5, 6, 3]])
