"""A damaged video is refused, and a healthy one is not, however uneven its times."""

from fractions import Fraction

import av
import numpy as np
import pytest

from tests.convert.support import assert_same, converted, cut, noise, write_video

KINDS = [
    ("a.ts", "libx264"),
    ("a.m2ts", "mpeg2video"),
    ("a.mpg", "mpeg1video"),
    ("a.vob", "mpeg2video"),
    ("a.avi", "mjpeg"),
    ("a.avi", "mpeg4"),
    ("a.mkv", "ffv1"),
    ("a.ogv", "libvpx"),
    ("a.wmv", "wmv2"),
]


def write(path, codec):
    return write_video(
        path, noise(30, 32, 48, 3), codec, "yuvj420p" if codec == "mjpeg" else "yuv420p"
    )


def write_at(path, times, codec="libx264", **options):
    """A frame at each of these thirtieths of a second."""
    with av.open(str(path), "w") as video:
        stream = video.add_stream(codec, 30, options)
        stream.height, stream.width, stream.pix_fmt = 32, 48, "yuv420p"
        for time, picture in zip(times, noise(len(times), 32, 48, 3), strict=True):
            frame = av.VideoFrame.from_ndarray(picture, "rgb24")
            frame.pts, frame.time_base = time, Fraction(1, 30)
            video.mux(stream.encode(frame))
        video.mux(stream.encode())
    return path


def packets_of(path):
    with av.open(str(path)) as video:
        return [(p.pos, p.size, p.pts) for p in video.demux(video=0) if p.size]


def zero(path, start, count):
    data = path.read_bytes()
    path.write_bytes(data[:start] + bytes(count) + data[start + count :])


def assert_refused(path, sign=""):
    with pytest.raises(ValueError, match=f"episode {path.name}: .*cut short.*{sign}"):
        converted(path)


@pytest.mark.parametrize(("name", "codec"), KINDS)
def test_a_video_converts_until_it_is_cut(tmp_path, name, codec):
    path = tmp_path / "clips" / name
    frames = write(path, codec)
    assert_same(converted(path.parent).obs, frames)
    cut(path, 0.93)
    assert_refused(path)


@pytest.mark.parametrize(("name", "codec"), KINDS[:-1])
def test_a_zeroed_block_is_noticed(tmp_path, name, codec):
    path = tmp_path / name
    write(path, codec)
    zero(path, path.stat().st_size // 4096 * 2048, 4096)
    assert_refused(path)


@pytest.mark.parametrize(("name", "before"), [("a.avi", 8), ("a.mp4", 0), ("a.mkv", 0)])
def test_a_cut_just_before_the_last_frame_is_noticed(tmp_path, name, before):
    path = tmp_path / name
    options = {"movflags": "faststart"} if name == "a.mp4" else {}
    write_video(path, noise(30, 32, 48, 3), "mpeg4", **options)
    path.write_bytes(path.read_bytes()[: packets_of(path)[-1][0] - before])
    assert_refused(path)


def test_a_transport_stream_that_is_cut_between_frames_is_told_by_its_times(tmp_path):
    path = write_at(tmp_path / "a.ts", range(31), "mpeg2video", bf="2", sc_threshold="1000000000")
    (*_, (_, _, previous), (position, _, time)) = packets_of(path)
    assert time > previous and time < max(time for _, _, time in packets_of(path))
    path.write_bytes(path.read_bytes()[:position])
    assert_refused(path, "last frames are missing")


def test_a_whole_frame_that_is_lost_from_a_transport_stream_is_noticed(tmp_path):
    path = write_at(tmp_path / "a.ts", range(12), g="1")
    data, (start, stop) = path.read_bytes(), (position for position, *_ in packets_of(path)[5:7])
    path.write_bytes(data[:start] + data[stop:])
    assert_refused(path)


def test_a_gap_in_a_program_stream_is_refused(tmp_path):
    path = write_at(tmp_path / "a.mpg", [*range(20), *range(26, 46)], "mpeg2video")
    assert_refused(path, "frames are missing")


def test_a_wrong_checksum_that_ffmpeg_only_logs_is_blamed_on_its_file(tmp_path, capfd, caplog):
    clips = tmp_path / "clips"
    clips.mkdir()
    for name in ("a.mkv", "b.mkv", "c.mkv"):
        write_at(clips / name, range(5), "ffv1", level="3", slicecrc="1")
    position, size, _ = packets_of(clips / "b.mkv")[2]
    zero(clips / "b.mkv", position + size // 3, 8)
    for _ in range(2):  # PyAV would hold back a message that repeats.
        with pytest.raises(ValueError, match=r"episode b\.mkv: .*CRC mismatch"):
            converted(clips)
    assert (av.logging.get_level(), av.logging.get_skip_repeated()) == (None, True)
    assert not capfd.readouterr().err and not caplog.records


@pytest.mark.parametrize("name", ["a.mp4", "a.mov", "a.mkv", "a.ts", "a.avi", "a.flv"])
def test_a_varying_frame_rate_is_no_damage(tmp_path, name):
    times = np.cumsum([0, 1, 1, 2, 1, 40, 1, 1, 3, 1, 1, 9]).tolist()
    assert len(converted(write_at(tmp_path / name, times)).obs) == len(times)
