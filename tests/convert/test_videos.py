import numpy as np
import pytest

from tests.convert.support import (
    assert_ends,
    assert_same,
    converted,
    cut,
    following,
    noise,
    write_video,
)


def test_each_video_of_a_folder_is_an_episode(tmp_path, any_slabs):
    folder = tmp_path / "clips"
    lengths = {"take2.mp4": 12, "take10.MKV": 1, "take11.avi": 7}
    clips = [write_video(folder / name, noise(n, 32, 48, 3)) for name, n in lengths.items()]
    for stray in (".DS_Store", "._take2.mp4", "metadata.json"):
        (folder / stray).write_bytes(b"\0")
    batch = converted(folder)
    assert_same(batch.obs, np.concatenate(clips))
    assert_same(batch.next_obs, following(clips))
    assert batch.action is None
    assert_ends(batch, [], [11, 12, 19])


def test_a_depth_video_keeps_its_16_bits(tmp_path):
    depth = noise(3, 16, 64).view(np.uint16)
    write_video(tmp_path / "depth.mkv", depth, "ffv1", "gray16le", "gray16le")
    assert_same(converted(tmp_path / "depth.mkv").obs, depth)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_sound_that_outlasts_the_pictures_is_no_cut(tmp_path, name):
    frames = write_video(tmp_path / name, noise(6, 32, 48, 3), sound=2)
    assert_same(converted(tmp_path / name).obs, frames)


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.mp4", {}), ("a.mp4", {"movflags": "faststart"}), ("a.mkv", {}), ("a.avi", {})],
)
def test_a_cut_video_is_named(tmp_path, name, options):
    write_video(tmp_path / name, noise(60, 32, 48, 3), **options)
    cut(tmp_path / name)
    with pytest.raises(ValueError, match=f"episode {name}: .*cut short"):
        converted(tmp_path / name)


def test_videos_of_two_sizes_need_resize(tmp_path):
    write_video(tmp_path / "clips/a.mp4", noise(2, 32, 48, 3))
    write_video(tmp_path / "clips/b.mp4", noise(2, 64, 64, 3))
    with pytest.raises(ValueError, match=r"episode b\.mp4: .*resize"):
        converted(tmp_path / "clips")
    assert converted(tmp_path / "clips", resize=(20, 24)).obs.shape == (4, 20, 24, 3)


def test_a_playlist_is_not_followed(tmp_path):
    write_video(tmp_path / "private.mp4", noise(2, 32, 48, 3))
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile private.mp4\n")
    with pytest.raises(ValueError, match="not a video"):
        converted(tmp_path / "list.mp4")
