import json

import av
import numpy as np
import pytest
from PIL import Image

from fastframes import Dataset, DatasetWriter, ReplayBuffer
from tests.replay import forging, make_data
from tests.replay.growth.episodes import length_of, numbers_in, record, write

RED, GREEN = (200, 0, 0), (0, 200, 0)


def robot(path, task="fold the towel", joints=3, **options):
    with DatasetWriter(path, **options) as writer:
        for steps in 4, 10:
            depth = np.tile(np.linspace(500, 900, 64, dtype=np.uint16), (steps + 1, 48, 1))
            depth[:, :24, :8] = 0
            obs = {
                "top": np.full((steps + 1, 48, 64, 3), RED, np.uint8),
                "wrist": np.full((steps + 1, 3, 24, 24), np.reshape(GREEN, (3, 1, 1)), np.uint8),
                "depth": depth,
                "state": np.zeros((steps + 1, 7)),
            }
            action = np.sin(np.arange(steps * joints).reshape(steps, joints))
            writer.add_episode(obs, action, np.zeros(steps), True, extras={"task": task})
    return path


def first_picture(run, path):
    run("inspect", path, "--episode", 1, "--gif", path.with_suffix(".gif"))
    with Image.open(path.with_suffix(".gif")) as image:
        assert image.n_frames == 10
        return np.asarray(image.convert("RGB")).astype(int)


def test_an_episode_has_its_cameras_depth_text_and_actions(run, tmp_path):
    picture = first_picture(run, robot(tmp_path / "a"))
    top, wrist, hole, near, far = picture[[100, 100, 60, 250, 250], [100, 400, 580, 575, 880]]
    assert np.abs(np.array([top, wrist, hole]) - [RED, GREEN, (0, 0, 0)]).max() < 9
    assert near[0] > 150 > near[2]
    assert far[2] > 150 > far[0]
    other = first_picture(run, robot(tmp_path / "b", task="open the drawer"))
    rows = np.flatnonzero((np.abs(other - picture).max(2) > 100).sum(1) > 3)
    assert 280 < rows.min() < rows.max() < 330
    assert len(first_picture(run, robot(tmp_path / "c", joints=5))) == len(picture) + 60


def test_a_video_has_the_recorded_rate_and_replaces_nothing(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    robot(tmp_path / "demos" / "a.ffrb", metadata={"fps": 30, "names": {"action": list("xyz")}})
    for name in "demos-episode-1.mp4", "demos-episode-1-2.mp4":
        assert name in run("inspect", "demos", "--episode", -1)
    with av.open(name) as container:
        assert container.streams.video[0].average_rate == 30
        assert len(list(container.decode(video=0))) == 10


def test_an_episode_with_no_camera_and_odd_actions(run, tmp_path):
    buffer = ReplayBuffer(9)
    buffer.add_episode([1, 2], {"a": [np.nan], "b": np.zeros((1, 99))}, [0], True)
    buffer.save(tmp_path / "a")
    arguments = "--episode", 0, "--video", tmp_path / "a.mp4", "--json"
    assert json.loads(run("inspect", tmp_path / "a", *arguments))["episode"]["cameras"] == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--episode", 2], "--episode is 2, but there are episodes 0 to 1"),
        (["--video", "a.mp4"], "--video needs --episode"),
        (["--episode", 0, "--video", "a.webm"], "--video writes MP4"),
        (["--episode", 0, "--field", "top"], "--field cannot be given with --episode"),
        (["--save", "a"], "--save would overwrite"),
    ],
)
def test_bad_options_write_nothing(run, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    assert message in run("inspect", robot(tmp_path / "a"), *options, status=1)
    assert [path.name for path in tmp_path.iterdir()] == ["a"]


def test_a_folder(run, tmp_path):
    for name, numbers in {"a": [0, 1], "b": [2]}.items():
        write(tmp_path / name, numbers, metadata={"fps": 30})
    result = json.loads(run("inspect", tmp_path, "--json", "--check"))
    assert (result["files"], result["episodes"], result["metadata"]) == (2, 3, {"fps": 30})
    assert "fps: 30" in run("inspect", tmp_path)


def test_check_names_the_hurt_episodes_and_the_rest_is_saved(run, tmp_path):
    path, out = tmp_path / "data" / "a", tmp_path / "rest"
    path.parent.mkdir()
    record(buffer := ReplayBuffer(99), [0, 1])
    buffer.save(path)
    sizes = write(path, range(2, 8), metadata={"fps": 30})
    write(path.with_name("b"), [8])
    content = bytearray(path.read_bytes())
    for place in 100, sizes[1] + 60, sizes[2] - 30, sizes[4] + 2000:
        content[place] ^= 1
    path.write_bytes(content)
    assert "--save OUT" in run("inspect", path, "--check", status=1)
    hurt = json.loads(run("inspect", path, "--save", out, "--json"))["hurt"]
    starts = np.cumsum([0, *map(length_of, range(8))]).tolist()
    assert [(each["episodes"], each["ids"]) for each in hurt] == [
        ([n, n + 1], starts[n : n + 2]) for n in (0, 3, 6)
    ]
    assert (numbers_in(out), Dataset.open(out).metadata) == ([1, 2, 4, 5, 7], {"fps": 30})
    assert "would overwrite" in run("inspect", path.parent, "--save", out, status=1)
    assert "double" in run("inspect", path.parent, "--save", path.with_name("c"), status=1)
    out.unlink()
    assert f"{path}: episode 6, ids {starts[6]} to" in run("inspect", path.parent, "--save", out)
    assert numbers_in(out) == [1, 2, 4, 5, 7, 8]


def test_damage_that_reaches_the_last_episode_is_told_in_full(run, tmp_path):
    sizes = write(path := tmp_path / "a", range(6))
    content = bytearray(path.read_bytes())
    first, last = sizes[3] - 200, sizes[5] + 1000
    content[first:last] = bytes(last - first)
    path.write_bytes(content)
    said = run("inspect", path, "--save", tmp_path / "rest")
    assert "episode 2, ids" in said
    assert "from episode 3 on is unreadable" in said
    assert numbers_in(tmp_path / "rest") == [0, 1]


def test_a_newer_file_is_not_taken_for_a_damaged_one_by_its_name(run, tmp_path):
    path = tmp_path / "damaged.ffrb"
    path.write_bytes(forging.with_checksums(make_data.FILE.read_bytes(), b"anything", 99))
    said = run("inspect", path, "--save", tmp_path / "rest", status=1)
    assert "upgrade fastframes" in said
    assert "lost" not in said
