import json
import re
import sys

import numpy as np
import pytest
from PIL import Image, ImageSequence

from fastframes import PrioritizedReplayBuffer, ReplayBuffer
from tests.replay.sources import add_episode, stacks_of
from tests.support import assert_same, noise


@pytest.fixture
def saved(tmp_path):
    def save(buffer):
        buffer.save(tmp_path / "buffer.ffrb")
        return tmp_path / "buffer.ffrb"

    return save


@pytest.fixture
def gif(run, saved, tmp_path):
    """The GIF of a buffer, or of one episode's observations, as one RGB picture per step."""

    def draw(content, *options):
        buffer = content
        if not isinstance(content, ReplayBuffer):
            add_episode(buffer := ReplayBuffer(1000), content)
        path = tmp_path / "out.gif"
        run("inspect", saved(buffer), "--gif", path, "--scale", 1, "--fps", 10, *options)
        with Image.open(path) as image:
            return np.array(
                [
                    np.asarray(picture.convert("RGB"))
                    for picture in ImageSequence.Iterator(image)
                    for _ in range(picture.info["duration"] // 100)  # Equal pictures are merged.
                ]
            )

    return draw


def grey(frames):
    return np.stack([frames] * 3, -1)


@pytest.fixture
def pong(atari_frames, saved):
    buffer = PrioritizedReplayBuffer(300)
    stacks = stacks_of(atari_frames("Pong"))
    add_episode(buffer, stacks[:200], terminated=True)
    add_episode(buffer, stacks[200:], stream=3)
    return saved(buffer)


def test_it_prints_what_the_file_holds(run, pong):
    rows = dict(re.split(r"  +", line.strip()) for line in run("inspect", pong).splitlines())
    assert rows["file"].startswith(str(pong))
    assert rows["class"] == "PrioritizedReplayBuffer"
    assert rows["transitions"] == "300 of 300, ids 99 to 398"
    assert (rows["episodes"], rows["streams"]) == ("2", "2")
    assert rows["obs"] == "uint8 (4, 84, 84), a stack of 4 on axis 0"
    assert rows["action"] == "int64 ()"
    assert rows["memory"].endswith("(dense: 16.9 MB)")


def test_json(run, pong):
    result = json.loads(run("inspect", pong, "--json"))
    assert (result["ids"], result["capacity"]) == ([99, 399], 300)
    assert result["file_bytes"] == pong.stat().st_size
    assert result["bytes"] == ReplayBuffer.load(pong).stats()["bytes"]


def test_an_empty_buffer(run, saved, tmp_path):
    path = saved(ReplayBuffer(5))
    assert "0 of 5\n" in run("inspect", path)
    assert "empty" in run("inspect", path, "--gif", tmp_path / "out.gif", status=1)


def test_names_cannot_steer_the_terminal(run, tmp_path):
    buffer, path = ReplayBuffer(5), tmp_path / "\x1b[2Jname"
    add_episode(buffer, [{"\x1b[31m\nkey": 1}] * 2)
    buffer.save(path)
    output = run("inspect", path)
    assert "\x1b" not in output
    assert r"\x1b[31m\nkey" in output


@pytest.mark.parametrize("layout", ["k,H,W", "H,W,k", "1,k,H,W"])
def test_the_gif_shows_the_frames_that_were_played(gif, atari_frames, layout):
    frames = atari_frames("Pong")[:80]
    assert_same(gif(stacks_of(frames, layout)), grey(frames))


@pytest.mark.parametrize("layout", ["k,H,W,C", "H,W,k*C", "k*C,H,W"])
def test_colour(gif, atari_frames, layout):
    frames = atari_frames("Pong", rgb=True)[20:40]
    stacks = stacks_of(frames, "H,W,k*C" if layout == "k*C,H,W" else layout)
    assert_same(gif(np.moveaxis(stacks, -1, 1) if layout == "k*C,H,W" else stacks), frames)


def test_a_stretch_keeps_to_its_stream_and_episode(gif):
    frames, buffer = noise(np.random.default_rng(0), (21, 2, 12, 16)), ReplayBuffer(100)
    for step in range(20):
        buffer.add_batch(frames[step], [0, 0], [0, 0], frames[step + 1], [False, step == 9])
    assert_same(gif(buffer, "--start", 5), grey(frames[2:11, 1]))
    assert_same(gif(buffer, "--start", 4, "--steps", 3), grey(frames[2:6, 0]))
    assert_same(gif(buffer, "--steps", 1, "--scale", 3)[:, ::3, ::3], grey(frames[:2, 0]))


def test_fields(gif):
    rng = np.random.default_rng(0)
    small, large = noise(rng, (5, 7)), noise(rng, (5, 12, 16))
    episode = [{"small": a, "more": (0, b)} for a, b in zip(small, large, strict=True)]
    assert_same(gif(episode), grey(large))
    assert_same(gif(episode, "--field", "small"), grey(small[:, None]))
    assert_same(gif(episode, "--field", "obs['more'][1]"), grey(large))


def test_other_channels_lie_side_by_side(gif):
    planes = noise(np.random.default_rng(0), (4, 2, 12, 16))
    expected = grey(np.concatenate([planes[:, 0], planes[:, 1]], -1))
    assert_same(gif(planes), expected)
    assert_same(gif(np.moveaxis(planes, 1, -1)), expected)


@pytest.mark.parametrize(
    ("values", "levels"),
    [
        ([-1.0, 3.0, 0.0, np.nan, np.inf], [0, 255, 64, 0, 255]),
        ([-1e308, 1e308], [0, 255]),
        ([True, False], [255, 0]),
        ([7, 7], [0, 0]),
    ],
)
def test_other_dtypes_are_stretched_over_the_grey_levels(gif, values, levels):
    assert gif(np.array(values))[:, 0, 0, 0].tolist() == levels


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["--start", 98], 1, "--start is 98, but the file holds ids 99 to 398"),
        (["--field", "image"], 1, "--field is 'image', but the file has obs"),
        (["--fps", 0], 2, "--fps: must be at least 1"),
    ],
)
def test_bad_options_write_nothing(run, pong, tmp_path, options, status, message):
    assert message in run("inspect", pong, "--gif", tmp_path / "out.gif", *options, status=status)
    assert not (tmp_path / "out.gif").exists()


def test_the_gif_never_replaces_the_buffer(run, pong):
    assert "would overwrite" in run("inspect", pong, "--gif", pong, status=1)
    assert len(ReplayBuffer.load(pong)) == 300


def test_a_damaged_or_missing_file_is_named(run, pong):
    pong.write_bytes(pong.read_bytes()[:-100])
    assert str(pong) in run("inspect", pong, status=1)
    pong.unlink()
    assert str(pong) in run("inspect", pong, status=1)


def test_without_pillow(run, pong, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "PIL.Image", None)
    assert '".[gif]"' in run("inspect", pong, "--gif", tmp_path / "out.gif", status=1)


def test_a_large_dataset_is_shown_from_its_index(run, tmp_path, monkeypatch):
    monkeypatch.setattr("fastframes._cli.inspect._LARGEST_LOADED", 0)
    buffer, rng, path = ReplayBuffer(999), np.random.default_rng(0), tmp_path / "data"
    for steps in 10, 30, 20:
        obs = {"top": rng.integers(256, size=(steps + 1, 32, 32), dtype=np.uint8)}
        buffer.add_episode(obs, np.zeros((steps, 2)), np.zeros(steps), True, extras="wave\x1b[0m")
    buffer.save(path)
    content = bytearray(path.read_bytes())
    content[40_000] ^= 1
    path.write_bytes(content)
    text = run("inspect", path, "--gif", tmp_path / "first.gif")
    for part in (
        "from 10 to 30, with a median of 20",
        "64.5 kB, 1.08 kB a step",
        "960 B, 16 B a step",
    ):
        assert part in text
    assert "wave\\x1b[0m" in text and "the index only" in text
    assert "fail their checksum" in run("inspect", path, "--check", status=1)
