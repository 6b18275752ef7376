"""A video converts upright, and with its own values."""

import struct

import av
import numpy as np
import pytest

from tests.convert.support import assert_same, converted, noise, write_video


def write_planes(path, planes, pixels, codec="ffv1", **tags):
    """One frame, twice, from an array for each of the format's planes."""
    frame = av.VideoFrame(*planes[0].shape[::-1], pixels)
    for plane, values in zip(frame.planes, planes, strict=True):
        padded = np.zeros((plane.height, plane.line_size // values.itemsize), values.dtype)
        padded[:, : plane.width] = values
        plane.update(padded)
    with av.open(str(path), "w") as video:
        stream = video.add_stream(codec, 30)
        stream.height, stream.width, stream.pix_fmt = frame.height, frame.width, pixels
        for name, value in tags.items():
            setattr(stream.codec_context, name, value)
        for pts in range(2):
            frame.pts = pts
            video.mux(stream.encode(frame))
        video.mux(stream.encode())
    return path


def turn(path, a, b, c, d):
    """Set the matrix in an MP4's track header, as a phone does."""
    data = bytearray(path.read_bytes())
    matrix = [round(n * 65536) for n in (a, b, 0, c, d, 0, 0, 0, 16384)]
    struct.pack_into(">9i", data, data.rindex(b"tkhd") + 44, *matrix)
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("matrix", "upright"),
    [
        ((0, 1, -1, 0), lambda frames: np.rot90(frames, -1, (1, 2))),
        ((0, -1, 1, 0), lambda frames: np.rot90(frames, 1, (1, 2))),
        ((-1, 0, 0, -1), lambda frames: np.rot90(frames, 2, (1, 2))),
        ((-1, 0, 0, 1), lambda frames: frames[:, :, ::-1]),
        ((1, 0, 0, -1), lambda frames: frames[:, ::-1]),
        ((0, 1, 1, 0), lambda frames: frames.swapaxes(1, 2)),
    ],
)
def test_a_turned_or_mirrored_video_comes_out_upright(tmp_path, matrix, upright):
    frames = write_video(tmp_path / "a.mp4", noise(6, 32, 48, 3))
    turn(tmp_path / "a.mp4", *matrix)
    assert_same(converted(tmp_path / "a.mp4").obs, upright(frames))


def test_a_slanted_video_is_refused(tmp_path):
    write_video(tmp_path / "a.mp4", noise(2, 32, 48, 3))
    turn(tmp_path / "a.mp4", 0.7, -0.7, 0.7, 0.7)
    with pytest.raises(ValueError, match="turned by 45 degrees"):
        converted(tmp_path / "a.mp4")


@pytest.mark.parametrize(
    ("pixels", "bits", "channels"),
    [
        *((f"gray{bits}le", bits, 1) for bits in (10, 12, 16)),
        *((f"gbrp{bits}le", bits, 3) for bits in (10, 12, 16)),
        ("gbrap12le", 12, 4),
    ],
)
def test_values_of_over_8_bits_are_kept(tmp_path, pixels, bits, channels):
    picture = np.random.default_rng(0).integers(2**bits, size=(18, 26, channels), dtype=np.uint16)
    order = [0] if channels == 1 else [1, 2, 0, 3][:channels]
    path = write_planes(tmp_path / "a.mkv", [picture[..., i] for i in order], pixels)
    assert_same(converted(path).obs[1], picture.squeeze())


@pytest.mark.parametrize(("colour_range", "black", "white"), [(1, 64, 940), (2, 0, 1023)])
def test_10_bit_yuv_becomes_10_bit_rgb(tmp_path, colour_range, black, white):
    luma = np.linspace(black, white, 32 * 32).round().astype(np.uint16).reshape(32, 32)
    grey = np.full((16, 16), 512, np.uint16)
    planes = [luma, grey, grey]
    path = write_planes(tmp_path / "a.mkv", planes, "yuv420p10le", color_range=colour_range)
    expected = (luma[..., None].repeat(3, -1) - black) / (white - black) * 1023
    np.testing.assert_allclose(converted(path).obs[0], expected, atol=4)


@pytest.mark.parametrize(
    ("name", "codec", "pixels"), [("a.mkv", "ffv1", "bgra"), ("a.mov", "png", "rgba")]
)
def test_alpha_is_kept(tmp_path, name, codec, pixels):
    frames = noise(3, 16, 24, 4)
    frames[0, ..., 3] = 255
    write_video(tmp_path / name, frames, codec, pixels, "rgba")
    assert_same(converted(tmp_path / name).obs, frames)


def test_alpha_in_webm_is_kept(tmp_path):
    frames = np.full((3, 32, 32, 4), 200, np.uint8)
    frames[:, :16, :, 3] = 40
    write_video(tmp_path / "a.webm", frames, "libvpx-vp9", "yuva420p", "rgba")
    np.testing.assert_allclose(converted(tmp_path / "a.webm").obs, frames, atol=12)


def test_an_opaque_gif_is_rgb(tmp_path):
    frames = write_video(tmp_path / "a.gif", noise(3, 16, 24, 3), "gif", "rgb8")
    assert_same(converted(tmp_path / "a.gif").obs, frames)
