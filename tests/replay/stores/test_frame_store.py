"""`FrameStore`, whose frames go on from their stream's last."""

import copy

import ml_dtypes
import numpy as np
import pytest

from fastframes import ReplayBuffer, StepBuffer
from fastframes._replay.stores.frames import FrameStore
from tests.replay.counting import observations
from tests.support import assert_same


@pytest.mark.parametrize("seed", range(6))
def test_it_stores_what_a_buffer_does_that_is_given_each_frame_before(video_frames, seed):
    """Calls are long enough for runs, and floats cease to be bytes now and then."""
    rng, options = np.random.default_rng(seed), {"threads": 1 + seed % 2, "max_bytes": 10**8}
    store, buffer, last = FrameStore(700, **options), ReplayBuffer(700, **options), {}
    for _ in range(12):
        streams = rng.integers(1 + seed % 3, size=rng.choice([1, 3, 40, 300]))
        times = np.cumsum(np.ones_like(streams)) + rng.integers(3)
        floats = video_frames[times % 120, :24, :24] / np.float32(255)
        floats[rng.random(len(times)) < 0.03] += np.float32(1e-4)
        frames, pairs = {"stack": observations(times), "floats": floats}, []
        for row, stream in enumerate(streams):
            new = {key: array[row] for key, array in frames.items()}
            pairs.append(last[stream][1] if last.get(stream, (-1,))[0] in buffer.ids else new)
            if stream in streams[:row]:
                pairs[-1] = last[stream][1]
            last[stream] = buffer.ids.stop + row, new
        before = {key: np.stack([pair[key] for pair in pairs]) for key in frames}
        ids = store.add_batch(frames, streams)
        buffer.add_batch(before, None, np.empty((len(ids), 0)), frames, False, streams=streams)
        ours, theirs = (each.get(each.ids, fields=["obs", "next_obs"]) for each in (store, buffer))
        assert_same((ours.obs, ours.next_obs), (theirs.obs, theirs.next_obs))
        assert store.stats() == buffer.stats()


def test_some_frames_may_say_what_came_before_them():
    store, one = FrameStore(9), np.zeros(1, np.int64)
    for pair in [0, 1], [1, 2], [7, 8]:
        store.add_batch({"twin": pair[1:], "alone": pair[1:]}, one, before={"twin": pair[:1]})
    again = FrameStore.of(copy.deepcopy(store))
    assert again.add([8, None], [9, 9], [], 0) == 3
    assert_same(again.get(range(4)).obs, {"twin": [0, 1, 7, 8], "alone": [1, 1, 2, 8]})
    assert [len(ids) for ids in again.episodes()] == [2, 2]


def test_a_buffer_takes_no_step_without_obs():
    buffer = ReplayBuffer(9)
    buffer.add(0, 0, 0, 1, False)
    with pytest.raises(TypeError, match="obs must be numeric"):
        buffer.add(None, 0, 0, 2, False)


@pytest.mark.parametrize("shape", [(144, 176), (144, 176, 1)])
@pytest.mark.parametrize("dtype", ["int16", "float16"])
def test_depth_of_any_16_bits_takes_what_uint16_does(video_frames, dtype, shape):
    depth = (video_frames[:30, ..., 1] * np.uint16(4) + 500).astype(dtype).reshape(-1, *shape)
    sizes = []
    for frames in depth.view(np.uint16), depth:
        buffer = StepBuffer(30)
        buffer.add_batch({"depth": frames, "is_first": np.arange(30) == 0}, streams=0)
        assert_same(buffer.sample(1, 30)["depth"][0], frames)
        sizes.append(buffer.nbytes)
    assert sizes[0] == sizes[1] < 0.8 * depth.nbytes


@pytest.mark.parametrize("shape", [(32, 32), (4, 16, 16)])
def test_a_latent_of_float16_can_still_be_written_back(shape):
    buffer = StepBuffer(9)
    buffer.add({"stoch": np.zeros(shape, np.float16), "is_first": True})
    buffer.update(0, {"stoch": np.ones(shape)})
    assert buffer.sample(1, 1)["stoch"].all()


@pytest.mark.parametrize("given", [np.float32, ml_dtypes.bfloat16])
def test_an_image_can_be_stored_as_bfloat16(given):
    images = (np.arange(50)[:, None, None] + np.zeros((64, 64))).astype(given)
    buffer = StepBuffer(99, dtypes={"heat": "bfloat16"}, codec={"heat": "delta"})
    for time, image in enumerate(images[:40]):
        buffer.add({"heat": image, "is_first": time == 0})
    buffer.add_batch({"heat": images[40:], "is_first": np.zeros(10, bool)}, streams=0)
    read = buffer.sample(1, 50)["heat"][0]
    assert read.dtype == ml_dtypes.bfloat16
    assert np.array_equal(read, images)
    assert buffer.nbytes < read.nbytes / 4


def test_depth_is_compressed_whatever_type_it_comes_in():
    sizes = set()
    for given in np.float16, np.float64, np.int32:
        buffer = StepBuffer(99, dtypes={"depth": "float16"})
        for time in range(50):
            buffer.add({"depth": np.full((64, 64), time, given), "is_first": time == 0})
        sizes.add(buffer.nbytes)
    assert len(sizes) == 1
    assert sizes.pop() < 50 * 64 * 64 * 2 / 4
