"""RGB that a video's decoder made is stored as its planes, and comes back the same."""

import platform

import numpy as np
import pytest

from fastframes import Dataset, DatasetWriter, ReplayBuffer, Transform, TransitionWriter
from fastframes._replay import _core
from tests.format.colours import COLOURS, rgb_of
from tests.replay import make_data
from tests.replay.checks import assert_batch, everything, through_pickle
from tests.support import assert_same, noise


@pytest.fixture
def kernels(frames_simd):
    before = _core.simd_level()
    _core.select_simd(frames_simd.encode())
    yield
    _core.select_simd(before.encode())


def filmed(size, video=1, count=12, grain=2, seed=0):
    """Slopes that pass from black to white, so that many colours are cut to a byte."""
    rng = np.random.default_rng(seed)
    time, rows, columns = np.ogrid[:count, : size[0], : size[1]]

    def plane(waves, step):
        values = (
            128
            + (127 if step == 1 else 70)
            * np.sin(rows / waves + columns / 23 + time // 3 / 9)[:, ::step, ::step]
        )
        return np.clip(values + rng.integers(grain + 1, size=values.shape), 0, 255).astype(int)

    return rgb_of(plane(7, 1), plane(11, 2), plane(-5, 2), video)


def holding(frames, buffer=None):
    buffer = ReplayBuffer(1000, seed=0) if buffer is None else buffer
    buffer.add_episode(frames, np.zeros(len(frames) - 1), np.zeros(len(frames) - 1), True)
    return buffer


def planes_in(buffer):
    return buffer.stats()["fields"]["obs"]["video_planes"]


@pytest.mark.parametrize("video", COLOURS)
@pytest.mark.parametrize("size", [(16, 32), (50, 70), (134, 96), (30, 1400)])
def test_any_size_and_colours_with_and_without_a_transform(kernels, size, video):
    buffer = holding(frames := filmed(size, video, grain=40 * (size[0] == 50)))
    assert planes_in(buffer) == len(frames)
    plain = holding(frames, ReplayBuffer(1000, seed=0, codec="none"))
    assert_batch(everything(buffer), everything(plain))
    for transform in (
        None,
        Transform(shift=3, channels_first=True, dtype="float32"),
        Transform(crop=(9, 20), dtype="float16", mean=[0.1, 0.2, 0.3]),
    ):
        assert_batch(*(each.sample(60, transform=transform) for each in (buffer, plain)))


def test_a_real_video_takes_far_fewer_bytes(video_frames):
    frames = video_frames[:40]
    buffer, swapped = holding(frames), holding(frames[..., ::-1])
    assert_same(everything(buffer).next_obs, frames[1:])
    assert planes_in(swapped) == 0
    # Only FFmpeg's code for x86 rounds as we do.
    assert planes_in(buffer) == 0 or 1.3 * buffer.nbytes < swapped.nbytes
    assert planes_in(buffer) == 40 or platform.machine() != "x86_64"


def test_frames_of_other_kinds_come_between_in_one_episode():
    frames = filmed((32, 64), count=80)
    frames[20, 31, 63, 0] ^= 1
    frames[50:53] = noise(np.random.default_rng(0), frames[50:53].shape)
    buffer = ReplayBuffer(1000)
    for step in range(79):
        buffer.add(frames[step], 0, 0, frames[step + 1], False)
        buffer = through_pickle(buffer) if step == 10 else buffer
    assert 30 < planes_in(buffer) < 76
    assert len(buffer.episodes()) == 1
    assert_same(everything(buffer).next_obs, frames[1:])


def test_pictures_of_few_colours_stay_as_they_are():
    frames = np.zeros((9, 32, 64, 3), np.uint8)
    frames[:, 8:, :40] = 255
    assert planes_in(holding(frames)) == 0


def test_files_packets_and_subsets_keep_the_planes(tmp_path):
    frames = filmed((48, 64))
    holding(frames, DatasetWriter(tmp_path / "a")).close()
    Dataset.open(tmp_path / "a").subset(range(3, 8)).save(tmp_path / "b")
    (taken := ReplayBuffer(99)).ingest(holding(frames, TransitionWriter()).flush())
    for source, first, count in (taken, 0, 12), (Dataset.open(tmp_path / "b"), 3, 6):
        assert planes_in(source) == count
        assert_same(everything(source).obs, frames[first : first + count - 1])


def test_the_kept_file():
    dataset = Dataset.open(make_data.VIDEO_FILE)
    assert_batch(everything(dataset), everything(make_data.with_videos()))
    assert planes_in(dataset) == 9
