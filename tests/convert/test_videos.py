import av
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


def write_two_streams(path, is_cover):
    with av.open(str(path), "w") as video:
        second = video.add_stream("mjpeg", 30, width=16, height=16, pix_fmt="yuvj420p")
        main = video.add_stream("mpeg4", 30, width=48, height=32, pix_fmt="yuv420p")
        if is_cover:
            second.disposition = av.stream.Disposition.attached_pic.value
        for stream, count in ((second, 1 if is_cover else 3), (main, 3)):
            for picture in noise(count, stream.height, stream.width, 3):
                video.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
            video.mux(stream.encode())
    return path


def test_two_picture_streams_are_refused(tmp_path):
    with pytest.raises(ValueError, match="2 picture streams: pass a file for each"):
        converted(write_two_streams(tmp_path / "a.mp4", is_cover=False))


def test_a_cover_is_no_picture_stream(tmp_path):
    path = write_two_streams(tmp_path / "a.mp4", is_cover=True)
    with av.open(str(path)) as video:
        assert len(video.streams.video) == 2
    assert converted(path).obs.shape == (3, 32, 48, 3)


def test_a_git_lfs_pointer_is_named(tmp_path):
    (tmp_path / "a.mp4").write_text("version https://git-lfs.github.com/spec/v1\nsize 9\n")
    with pytest.raises(ValueError, match=r"a\.mp4 is a Git LFS pointer"):
        converted(tmp_path / "a.mp4")
