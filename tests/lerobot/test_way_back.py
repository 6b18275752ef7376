import numpy as np
import pytest
from lerobot.datasets.lerobot_dataset import LeRobotDataset

from fastframes import Dataset, DatasetWriter, convert
from fastframes._cli import main
from tests.lerobot.recordings import LENGTHS, STATE, TOP

SLOPE = np.add.outer(np.arange(64), np.arange(96))


def observations(steps):
    time = np.arange(steps + 1)[:, None, None]
    colour = np.stack(np.broadcast_arrays(SLOPE + time, 200 - SLOPE, 9 * time), -1).astype("u1")
    return {
        "images": {"top": colour.astype("f4"), "wrist": np.moveaxis(colour, -1, 1)},
        "depth": (500 + 7 * SLOPE + time).astype("u2"),
        "qpos": time[:, 0] * np.float32([1, 2]),
    }


@pytest.fixture
def recorded(tmp_path):
    metadata = {"fps": 10, "names": {"action": ["lift", "grip"]}}
    with DatasetWriter(tmp_path / "a.ffrb", metadata=metadata) as writer:
        for steps in 4, 6:
            action, extras = np.full((steps, 2), steps, "f4"), {"task": f"tâche {steps}"}
            writer.add_episode(observations(steps), action, range(steps), steps == 6, extras=extras)
    return tmp_path / "a.ffrb"


def test_lerobot_reads_what_was_recorded(recorded, tmp_path, capsys):
    assert main(["convert", str(recorded), str(tmp_path / "shared"), "--to", "lerobot"]) == 0
    assert "video, which loses detail" in capsys.readouterr().err
    theirs = LeRobotDataset("test/a", tmp_path / "shared", return_uint8=True)
    assert (len(theirs), theirs.num_episodes, theirs.fps) == (10, 2, 10)
    assert theirs.features["action"]["names"] == ["lift", "grip"]
    item, obs = theirs[9], observations(6)
    assert (item["task"], item["action"].tolist()) == ("tâche 6", [6, 6])
    assert (item["next.reward"], item["next.done"], theirs[3]["next.done"]) == (5, True, False)
    assert item["observation.state"].tolist() == [5, 10]
    assert np.array_equal(item["observation.images.depth"][0], obs["depth"][5])
    for camera in "top", "wrist":
        error = item[f"observation.images.{camera}"].numpy() - obs["images"]["wrist"][5].astype(int)
        assert np.abs(error).mean() < 3
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.ffrb", "shared"]


def test_there_and_back(robot, tmp_path):
    ours = convert(robot, tmp_path / "a.ffrb")
    assert (ours.metadata["fps"], ours.metadata["stats"][STATE]["count"]) == (10, [sum(LENGTHS)])
    convert(tmp_path / "a.ffrb", tmp_path / "back", to="lerobot", keys=[TOP, STATE])
    first, again = (LeRobotDataset("test/a", root)[20] for root in (robot, tmp_path / "back"))
    assert again["task"] == first["task"]
    assert all(again[key].equal(first[key]) for key in (STATE, "action", "episode_index"))


def test_a_failure_leaves_nothing(recorded, tmp_path, monkeypatch):
    def fail(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(LeRobotDataset, "save_episode", fail)
    with pytest.raises(KeyboardInterrupt):
        convert(recorded, tmp_path / "shared", to="lerobot")
    assert list(tmp_path.iterdir()) == [recorded]
    assert len(Dataset.open(recorded)) == 10
