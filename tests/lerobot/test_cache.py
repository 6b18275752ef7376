import importlib
import os
import shutil
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from lerobot.datasets import dataset_tools
from lerobot.datasets.lerobot_dataset import LeRobotDataset as Theirs
from lerobot.datasets.video_utils import FrameTimestampError, _default_decoder_cache
from PIL import Image

import fastframes.compat.lerobot
from fastframes import Dataset
from fastframes.compat.lerobot import LeRobotDataset, _building, _cameras
from tests.lerobot.recordings import LENGTHS, TABLE, TOP, WRIST, colour, column, info
from tests.lerobot.test_items import assert_alike

FRAMES = 2 * sum(LENGTHS)


@pytest.fixture
def source(robot, tmp_path):
    return shutil.copytree(robot, tmp_path / "source")


@pytest.fixture
def make(source, tmp_path, monkeypatch):
    """Makes the dataset, and notes in `decoded` how many frames that took."""
    decode = _cameras.Video.decode

    def counting(self, episode, rows, *rest):
        counts.append(len(rows))
        return decode(self, episode, rows, *rest)

    def make(**options):
        counts.clear()
        _building._said.clear()
        dataset = LeRobotDataset("test/a", source, cache_dir=tmp_path / "cache", **options)
        make.decoded = sum(counts)
        return dataset

    counts = []
    monkeypatch.setattr(_cameras.Video, "decode", counting)
    return make


def cached(tmp_path):
    return sorted((tmp_path / "cache").rglob("*.ffrb"))


def assert_right(dataset):
    _default_decoder_cache.clear()
    assert_alike(dataset, Theirs("test/a", dataset.root))


def test_it_is_built_once_as_planes_and_the_source_is_not_written(make, source, tmp_path, capsys):
    before = {path: path.stat().st_ctime_ns for path in source.rglob("*")}
    state = torch.get_rng_state()
    make(episodes=[1])
    assert make.decoded == 2 * LENGTHS[1]
    assert "expect about" in capsys.readouterr().err
    make()
    assert make.decoded == FRAMES - 2 * LENGTHS[1]
    make(return_uint8=True)
    assert make.decoded == 0
    assert before == {path: path.stat().st_ctime_ns for path in source.rglob("*")}
    assert torch.equal(state, torch.get_rng_state())
    stats = Dataset.open(cached(tmp_path)).stats()["fields"]["obs"]
    assert stats["video_planes"] == stats["frames"] or os.uname().machine != "x86_64"
    with pytest.raises(ValueError, match="outside the dataset"):
        LeRobotDataset("test/a", source, cache_dir=source / "cache")


def test_an_interrupted_build_goes_on(make, monkeypatch):
    def interrupt(self, count):
        if count == LENGTHS[1]:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(_building.tqdm, "update", interrupt)
        with pytest.raises(KeyboardInterrupt):
            make()
    dataset = make()
    assert make.decoded == FRAMES - 2 * LENGTHS[0] - LENGTHS[1]
    assert_right(dataset)


def test_it_keeps_to_its_budget_and_says_what_does_not_fit(make, tmp_path, capsys, monkeypatch):
    make()
    whole = sum(path.stat().st_size for path in cached(tmp_path))
    assert_right(make(cache_bytes=whole // 2))
    assert 0 < sum(path.stat().st_size for path in cached(tmp_path)) <= whole // 2
    assert f"of {FRAMES} frames (" in capsys.readouterr().err
    shutil.rmtree(tmp_path / "cache")
    usage = shutil.disk_usage(tmp_path)._replace(free=whole)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    make()
    assert 0 < sum(path.stat().st_size for path in cached(tmp_path)) <= whole // 2


def test_a_source_that_changed_with_its_times_kept_is_cached_again(make, source, tmp_path):
    make()
    top, wrist = (next((source / "videos" / key).rglob("*.mp4")) for key in (TOP, WRIST))
    times = top.stat()
    top.write_bytes(wrist.read_bytes())
    os.utime(top, ns=(times.st_atime_ns, times.st_mtime_ns))
    dataset = make()
    assert (make.decoded, len(cached(tmp_path))) == (FRAMES, 2)
    assert_right(dataset)


def test_a_video_beside_the_datasets_folders_is_watched_too(make, source):
    top, wrist = (
        next((source / "videos" / key).rglob("*.mp4")).rename(source / f"{key}.mp4")
        for key in (TOP, WRIST)
    )
    info(lambda content: content.update(video_path="{video_key}.mp4"))(source)
    make()
    top.write_bytes(wrist.read_bytes())
    assert_right(make())


def test_a_picture_that_the_table_only_names_is_watched_too(folder, tmp_path):
    source = shutil.copytree(folder / "images", tmp_path / "source")
    paths = [str(tmp_path / f"{row}.png") for row in range(sum(LENGTHS))]
    for path in paths:
        Image.fromarray(colour(0)).save(path)
    column(TOP, pa.array(paths))(source)
    LeRobotDataset("test/a", source)
    shutil.copy(paths[0], paths[9])
    assert_right(LeRobotDataset("test/a", source))


def test_files_that_lerobot_does_not_read_build_nothing(make, source):
    make()
    (source / "README.md").write_text("A robot.")
    (source / "meta" / ".DS_Store").write_bytes(b"Bud1")
    make()
    assert make.decoded == 0


@pytest.mark.parametrize("harm", ["frames", "index", "start", "cut", "deleted"])
def test_a_damaged_cache_is_never_believed_and_is_built_again(make, tmp_path, harm):
    make()
    path = cached(tmp_path)[0]
    content = bytearray(path.read_bytes())
    content[{"frames": 3000, "index": -9}.get(harm, 20)] ^= harm != "cut"
    path.write_bytes(content[: len(content) // (1 + (harm == "cut"))])
    if harm == "deleted":
        shutil.rmtree(tmp_path / "cache")
    assert_right(make())
    rebuilt = make.decoded
    make()
    assert rebuilt + make.decoded > 0
    assert_right(make())
    assert make.decoded == 0


def test_a_frame_that_lerobot_refuses_is_refused(make, source, capsys):
    times = pq.read_table(source / TABLE)["timestamp"].to_numpy().copy()
    times[2] += 0.03
    column("timestamp", [times])(source)
    dataset = make()
    assert "could not be decoded" in capsys.readouterr().err
    assert dataset[1]["index"] == 1
    with pytest.raises(FrameTimestampError):
        dataset[2]


def test_several_processes_build_it_once(source, tmp_path):
    program = (
        "import sys; from fastframes.compat.lerobot import LeRobotDataset; print(flush=True);"
        "input(); LeRobotDataset('test/a', sys.argv[1], cache_dir=sys.argv[2])[0]"
    )
    command = [sys.executable, "-c", program, source, tmp_path / "cache"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    ranks = [subprocess.Popen(command, text=True, **pipes) for _ in range(2)]
    for rank in ranks:
        rank.stdout.readline()
    for rank in ranks:
        print(file=rank.stdin, flush=True)
    said = [rank.communicate()[1] for rank in ranks]
    assert [rank.returncode for rank in ranks] == [0, 0], said
    assert sum("caching" in text for text in said) == 1
    assert len(Dataset.open(cached(tmp_path))) == FRAMES


def test_another_version_is_refused(monkeypatch):
    monkeypatch.setattr("lerobot.__version__", "0.7.0")
    with pytest.raises(ImportError, match=r"only as LeRobot 0\.6\.1, but 0\.7\.0"):
        importlib.reload(fastframes.compat.lerobot)


def test_the_editing_tools_never_write_resized_shapes(make, source, tmp_path):
    before, small = (source / "meta/info.json").read_bytes(), make(resize=(16, 16))
    with pytest.raises(ValueError, match="without resize"):
        dataset_tools.delete_episodes(small, [1], tmp_path / "fewer")
    with pytest.raises(ValueError, match="without resize"):
        dataset_tools.modify_tasks(small, "another")
    assert (source / "meta/info.json").read_bytes() == before
    assert (
        len(dataset_tools.delete_episodes(make(), [1], tmp_path / "fewer"))
        == LENGTHS[0] + LENGTHS[2]
    )
