"""What holds for every source: the options, the output file, memory and the command."""

import io
import re
import sys
import threading
import tracemalloc

import numpy as np
import pytest

from fastframes import Dataset, DatasetWriter, ReplayBuffer, convert
from fastframes._cli import main
from fastframes._convert import slabs
from fastframes._convert.conversion import read_only
from tests.convert.support import (
    converted,
    write_npz,
    write_robomimic,
    write_video,
)
from tests.support import at_first_fsync


@pytest.fixture
def source(tmp_path):
    for i in range(3):
        write_npz(tmp_path / f"buffer/{i}.npz", 20, speed=np.arange(21))
    return tmp_path / "buffer"


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"resize": 64}, TypeError, "resize must be two integers"),
        ({"resize": (64.5, 64)}, TypeError, "resize must be two integers"),
        ({"resize": (0, 64)}, ValueError, "sides from 1"),
        ({"resize": (8, 8), "keys": ["speed"]}, ValueError, "no observation is an image"),
        ({"resize": {}}, TypeError, "resize must name keys"),
        ({"resize": {"observation": 8}}, TypeError, r"resize\['observation'\] must be two"),
        (
            {"resize": {"image": (8, 8)}},
            ValueError,
            "no image of obs. Its keys are observation, sp",
        ),
        ({"resize": {"speed": (8, 8)}}, ValueError, r"shape \(\) has no height and width"),
        ({"layout": "dreamer"}, ValueError, "must be one of 'obs-then-action', "),
        ({"keys": "speed"}, TypeError, "keys must be a list"),
        ({"keys": ["spe"]}, ValueError, "no key 'spe': choose from observation, speed, discount"),
        ({"keys": ["discount"]}, ValueError, "keys names no observation"),
    ],
)
def test_bad_options(source, options, error, message):
    with pytest.raises(error, match=message):
        converted(source, **options)


def test_bad_paths(source, tmp_path):
    with pytest.raises(FileNotFoundError, match="no such file or folder"):
        convert(tmp_path / "absent", tmp_path / "out")
    with pytest.raises(ValueError, match=r"no \.npz files and no videos"):
        convert(tmp_path, tmp_path / "out")
    with pytest.raises(FileNotFoundError, match="there is no folder"):
        convert(source, tmp_path / "absent/out")
    for folder in (source, f"{tmp_path}/new/"):
        with pytest.raises(IsADirectoryError, match="add a file's name"):
            convert(source, folder)


def test_the_source_is_never_overwritten(source, tmp_path):
    episode, link = source / "1.npz", tmp_path / "link.ffrb"
    before = episode.read_bytes()
    link.symlink_to(episode)
    for given, out in [(source, episode), (episode, episode), (source, link)]:
        with pytest.raises(ValueError, match="overwrite a file of the source"):
            convert(given, out)
    assert episode.read_bytes() == before


def test_an_earlier_output_in_the_source_is_replaced(source):
    convert(source, source / "all.ffrb")
    convert(source, source / "all.ffrb", keys=["speed"])
    assert list(ReplayBuffer.load(source / "all.ffrb").get([0]).obs) == ["speed"]


def test_an_output_that_was_recorded_into_is_not_replaced(tmp_path):
    np.savez(source := tmp_path / "a.npz", obs=np.arange(3), action=np.zeros(2))
    convert(source, out := tmp_path / "out.ffrb")
    DatasetWriter(out, metadata={"fps": 30}).close()
    convert(source, out)
    with DatasetWriter(out) as writer:
        writer.add(7, 0, 0, 8, True)
    with pytest.raises(ValueError, match="erase the episodes which were recorded"):
        convert(source, out)
    assert len(Dataset.open(out)) == 3


@pytest.mark.parametrize("is_new", [True, False])
def test_nor_is_one_that_is_recorded_into_meanwhile(tmp_path, is_new):
    np.savez(source := tmp_path / "a.npz", obs=np.arange(3), action=np.zeros(2))
    out = tmp_path / "out.ffrb"
    if not is_new:
        convert(source, out)

    def record():
        with DatasetWriter(out) as writer:
            writer.add(7, 0, 0, 8, True)

    with at_first_fsync(record), pytest.raises(ValueError, match="erase the episodes"):
        convert(source, out)
    assert Dataset.open(out).get([0 if is_new else 2]).obs == 7
    assert set(tmp_path.iterdir()) == {source, out}


def test_a_failure_leaves_no_file_and_no_thread(source, tmp_path, any_slabs):
    write_npz(source / "1.npz", 20)
    out = tmp_path / "out.ffrb"
    ReplayBuffer(5).save(out)
    earlier = out.read_bytes()
    with pytest.raises(ValueError, match=r"episode 1\.npz"):
        convert(source, out)
    assert sorted(tmp_path.iterdir()) == [source, out]
    assert out.read_bytes() == earlier
    assert not [thread for thread in threading.enumerate() if "fastframes" in thread.name]


@pytest.mark.parametrize("name", ["a.npz", "a.hdf5", "a.mp4"])
@pytest.mark.long
def test_a_long_episode_is_not_held_whole(tmp_path, monkeypatch, name):
    monkeypatch.setattr(slabs, "SLAB_BYTES", 200_000)
    path, frames = tmp_path / name, np.zeros((1000, 96, 96, 3), np.uint8)
    if name == "a.npz":
        write_npz(path, 999, observation=frames)
    elif name == "a.hdf5":
        write_robomimic(path, {"demo_0": {"obs/image": frames, "actions": np.ones(1000)}})
    else:
        write_video(path, frames, "mpeg4")
    assert read_only(path) == 1000 - (name == "a.npz")
    tracemalloc.start()
    try:
        convert(path, tmp_path / "out.ffrb")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < frames.nbytes / 4


def test_only_a_terminal_gets_a_progress_bar(source, capsys, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    converted(source)
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr(sys, "stderr", Terminal())
    converted(source)
    assert "0/60" in sys.stderr.getvalue()
    assert "expect about" in sys.stderr.getvalue()


def test_the_command(source, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    options = ["--resize", "16x20", "--keys", "observation"]
    assert main(["convert", "~/buffer", "~/a.ffrb", *options]) == 0
    assert "3 episodes, 60 steps" in capsys.readouterr().out
    batch = ReplayBuffer.load(tmp_path / "a.ffrb").get([0])
    assert {key: value.shape for key, value in batch.obs.items()} == {"observation": (1, 9, 16, 20)}


def test_the_command_tells_the_size_to_expect(tmp_path, capsys):
    for i in range(10):
        write_npz(tmp_path / f"buffer/{i}.npz", 100)
    assert main(["convert", str(tmp_path / "buffer"), str(tmp_path / "a.ffrb")]) == 0
    expected = re.search(r"1,000 steps: expect about ([\d.]+)MB", capsys.readouterr().err)[1]
    assert float(expected) * 1e6 == pytest.approx((tmp_path / "a.ffrb").stat().st_size, rel=0.25)


def test_a_missing_library_names_the_extra(tmp_path, monkeypatch):
    (tmp_path / "a.hdf5").touch()
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(ModuleNotFoundError, match=r'needs h5py.*"convert" extra'):
        converted(tmp_path / "a.hdf5")


@pytest.mark.parametrize("name", ["other.hdf5", "other.ffrb", "other"])
def test_another_file_is_refused_before_the_source_is_read(tmp_path, name):
    (tmp_path / name).write_bytes(b"another recording")
    (tmp_path / "damaged.npz").write_bytes(b"?")
    with pytest.raises(ValueError, match="is no fastframes file") as caught:
        convert(tmp_path / "damaged.npz", tmp_path / name)
    assert isinstance(caught.value, FileExistsError)
    assert (tmp_path / name).read_bytes() == b"another recording"


def test_an_empty_or_a_fastframes_file_is_replaced_and_none_is_converted(video_path, tmp_path):
    (tmp_path / "clip").touch()
    for _ in range(2):
        assert len(convert(video_path, tmp_path / "clip", resize=(8, 8))) == 120
    with pytest.raises(ValueError, match="is a fastframes file already"):
        convert(tmp_path / "clip", tmp_path / "again.ffrb")
