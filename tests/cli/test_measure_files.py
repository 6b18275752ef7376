"""`fastframes measure` on videos and arrays."""

import http.server
import json
import shutil
import sys
import threading

import av
import numpy as np
import pytest

from fastframes import ReplayBuffer
from fastframes._cli import _measuring, measure
from tests.convert.support import cut, noise, write_video
from tests.convert.test_video_pixels import turn
from tests.replay.checks import assert_batch, everything


@pytest.fixture(autouse=True)
def short_timing(monkeypatch):
    monkeypatch.setattr(_measuring, "_TIMED_SECONDS", 0.01)


@pytest.fixture
def stored(run, tmp_path):
    """The printed result, and every transition of the buffer that was measured."""

    def stored(path, *options):
        result = json.loads(run("measure", path, "--json", "--save", tmp_path / "out", *options))
        return result, everything(ReplayBuffer.load(tmp_path / "out"))

    return stored


def test_a_video_is_stored_as_its_frames(stored, video_path, video_frames):
    result, batch = stored(video_path)
    assert_batch(batch, {"obs": video_frames[:-1], "next_obs": video_frames[1:]})
    assert result["frame_bytes"] == 144 * 176 * 3 > 2.4 * result["bytes_per_transition"]


def test_measure_and_inspect_say_what_was_chosen(run, tmp_path, video_frames):
    np.save(tmp_path / "frames.npy", video_frames[:20].astype(np.float32) / 255)
    measured = run("measure", tmp_path / "frames.npy", "--save", tmp_path / "out")
    for output in (measured, run("inspect", tmp_path / "out")):
        assert "% predicted keys" in output and "100% as one byte a float (codec delta)" in output


def test_a_video_can_be_scaled_stacked_and_cut_short(stored, video_path):
    result, batch = stored(video_path, "--resize", "60x81", "--stack", 3, "--steps", 25)
    assert batch.obs.shape == (25, 3, 60, 81, 3)
    assert result["frame_bytes"] == 60 * 81 * 3


def test_a_long_file_is_cut_short_unless_steps_are_given(stored, video_path, monkeypatch):
    monkeypatch.setattr(measure, "_FILE_BYTES", 10 * 144 * 176 * 3)
    assert stored(video_path)[0]["transitions"] == 10
    assert stored(video_path, "--steps", 30)[0]["transitions"] == 30


@pytest.mark.parametrize(("pixels", "dtype"), [("gray", "u1"), ("gray16le", "u2")])
def test_grey_and_depth_videos_keep_their_values(stored, tmp_path, video_frames, pixels, dtype):
    frames = video_frames[:5].sum(-1, dtype)
    with av.open(tmp_path / "depth.mkv", "w") as video:
        stream = video.add_stream("ffv1", 30, width=176, height=144, pix_fmt=pixels)
        for frame in (*(av.VideoFrame.from_ndarray(frame, pixels) for frame in frames), None):
            video.mux(stream.encode(frame))
    assert_batch(stored(tmp_path / "depth.mkv")[1], {"obs": frames[:-1]})


def test_a_video_is_read_as_convert_reads_it(run, stored, tmp_path):
    frames = write_video(tmp_path / "a.mp4", noise(3, 32, 48, 3))
    turn(tmp_path / "a.mp4", 0, -1, 1, 0)
    assert_batch(stored(tmp_path / "a.mp4")[1], {"obs": np.rot90(frames[:-1], 1, (1, 2))})
    assert stored(tmp_path / "a.mp4", "--resize", "24x16")[1].obs.shape == (2, 24, 16, 3)
    write_video(tmp_path / "a.ts", noise(9, 32, 48, 3))
    cut(tmp_path / "a.ts")
    assert "cut short" in run("measure", tmp_path / "a.ts", status=1)


@pytest.mark.parametrize(
    "form",
    [lambda rgb: rgb[..., 0], np.asfortranarray, lambda rgb: rgb.astype(">u2").swapaxes(1, 3)],
)
def test_an_array_needs_only_numpy(stored, tmp_path, video_frames, monkeypatch, form):
    for module in ("av", "gymnasium", "tqdm"):
        monkeypatch.setitem(sys.modules, module, None)
    frames = form(video_frames[:9])
    np.save(tmp_path / "my frames.npy", frames)
    np.testing.assert_array_equal(stored(tmp_path / "my frames.npy")[1].next_obs, frames[1:])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.npy", np.zeros((1, 8, 8)), "a step takes two frames"),
        ("a.npy", np.zeros((84, 84, 3)), "needs frames along its first axis"),
        ("a.npy", np.zeros(9), "has the shape (9,)"),
        ("a.npy", np.array([{}, {}]), "not one array of numbers"),
        ("a.npy", b"", "not one array of numbers"),
        ("a.npz", b"PK\3\4 and so on", "not one array of numbers"),
        ("a.mp4", b"some text" * 99, "not a video"),
        ("a.mp4", b"", "a.mp4"),
        ("a.mp4", None, "No such file"),
    ],
)
def test_bad_files(run, tmp_path, name, content, message):
    if isinstance(content, bytes):
        (tmp_path / name).write_bytes(content)
    elif content is not None:
        np.save(tmp_path / name, content)
    assert message in run("measure", tmp_path / name, status=1)


def test_options_that_do_not_suit_the_source(run, tmp_path, video_path):
    copy = shutil.copy(video_path, tmp_path)
    assert "would overwrite" in run("measure", copy, "--save", copy, status=1)
    assert "HEIGHTxWIDTH" in run("measure", copy, "--resize", "84", status=2)
    for source in ("CartPole-v1", "frames.npy"):
        assert "--resize is for videos" in run("measure", source, "--resize", "8x8", status=1)


def test_a_playlist_fetches_nothing(run, tmp_path):
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        part = f"#EXTINF:1,\nhttp://127.0.0.1:{server.server_port}/part.ts\n#EXT-X-ENDLIST\n"
        (tmp_path / "list.m3u8").write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n{part}")
        assert "not a video" in run("measure", tmp_path / "list.m3u8", status=1)
        server.shutdown()
    assert not asked
