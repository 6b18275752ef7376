"""`Transform`, against NumPy."""

import collections
import dataclasses
import pickle

import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from fastframes import Dataset, LazyFrames, ReplayBuffer, StepBuffer, Transform
from tests.replay.adding.test_cameras import FORMS
from tests.replay.checks import assert_batch, refused
from tests.replay.sources import LAYOUTS, STYLES, Field, fill, stacks_of
from tests.replay.windows import FLOATS, axes_of, transformed, window_of, windows
from tests.support import STRIDINGS, assert_same, noise

IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
SHIFT = Transform(shift=2)


def holding(observations, **options):
    buffer = ReplayBuffer(1000, **{"seed": 0} | options)
    steps = len(observations if isinstance(observations, np.ndarray) else observations["rgb"]) - 1
    buffer.add_episode(observations, np.arange(steps), np.ones(steps), terminated=True)
    return buffer


def pictures(count=9, shape=(16, 20, 3), dtype="uint8"):
    return noise(np.random.default_rng(0), (count, *shape), dtype)


def windows_in(batch, plain, transform, part="obs", key=None, lead=0):
    results, images = (getattr(each, part) for each in (batch, plain))
    pairs = zip(*((results, images) if key is None else (results[key], images[key])), strict=True)
    return [window_of(result, transform, image, lead) for result, image in pairs]


def assert_transformed(buffer, transform, ids):
    batch = buffer.get(ids, transform={"obs": transform, "next_obs": transform})
    for part in "obs", "next_obs":
        windows_in(batch, buffer.get(ids), transform, part)


def channels_of(image):
    axis = axes_of(image).channels
    return 1 if axis is None else image.shape[axis]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_cameras_frames(video_frames, frames_simd, form):
    observations = FORMS[form][0](video_frames[:7])
    buffer, axes = holding(observations), axes_of(observations[0])
    height, width = observations.shape[1 + axes.height :][:2]
    numbers = np.linspace(0.2, 0.7, channels_of(observations[0]))
    for transform in (
        Transform(shift=1, channels_first=True),
        Transform(crop=(height - 1, width - 2)),
        Transform(crop=(height // 3, 5), random=False, channels_first=True, dtype="float32"),
        Transform(crop=(height - 1, width), dtype="float16", mean=numbers, std=numbers[::-1]),
        Transform(channels_first=True, dtype="bfloat16", mean=numbers, std=0.3),
    ):
        assert_transformed(buffer, transform, [1, 2, 5])


@pytest.mark.parametrize("layout", ["k,H,W", "H,W,k", "k,H,W,C", "H,W,k*C"])
def test_the_frames_of_a_game(atari_frames, frames_simd, codec, layout):
    stacks = stacks_of(atari_frames("MsPacman", rgb="C" in layout)[100:120], layout)
    buffer = holding(stacks, codec=codec)
    for options in {"shift": 1}, {"crop": 64, "random": False, "dtype": "float32", "mean": 0.5}:
        assert_transformed(buffer, Transform(channels_first=True, **options), [0, 9, 18])
        assert_transformed(buffer, Transform(**options), [9])


@st.composite
def cases(draw):
    size = draw(st.integers(5, 9)), draw(st.sampled_from([5, 7, 31, 32, 33, 70]))
    dtype = draw(st.sampled_from(["uint8"] * 4 + ["uint16", "int16", ">u2", "int64", "bool"]))
    layout = draw(st.sampled_from([name for name in LAYOUTS if "H,W" in name]))
    k = 1 if layout == "k*C,H,W" or layout == "H,W,k*C" else draw(st.integers(1, 4))
    field = Field(layout, k, size, dtype, draw(st.sampled_from(STYLES)))
    options = {
        "crop": tuple(draw(st.integers(max(1, side - 3), side)) for side in size),
        "shift": draw(st.integers(0, 2)),
        "random": draw(st.booleans()),
        "channels_first": draw(st.booleans()),
        "dtype": draw(st.sampled_from([None, *FLOATS])),
    }
    return field, options, draw(st.sampled_from([None, 1, "each"]))


@settings(max_examples=120, derandomize=True, deadline=None)
@given(cases())
def test_any_transform_of_any_layout(case):
    field, options, numbers = case
    buffer = ReplayBuffer(20, seed=0)
    rows = fill(buffer, 12, field, episode_length=8)
    if options["dtype"] and numbers:
        values = np.linspace(0.1, 0.9, channels_of(rows["obs"][0]) if numbers == "each" else 1)
        options |= {"mean": values, "std": values[::-1]}
    assert_transformed(buffer, Transform(**options), [0, 7, 11])


@pytest.mark.parametrize("shape", [(30, 700), (9, 5000), (3, 20_000), (2000, 33), (40, 900, 3)])
@pytest.mark.parametrize("channels_first", [False, True])
def test_strips_that_end_anywhere_in_a_row(shape, channels_first):
    steps = np.random.default_rng(0).integers(-1, 2, (4, *shape))
    buffer = holding(steps.cumsum(1).astype(np.uint8) + steps[..., ::-1].astype(np.uint8))
    assert "predicted key" in buffer.stats()["fields"]["obs"]["records"]
    assert_transformed(buffer, Transform(shift=3, channels_first=channels_first), [0, 1, 2] * 3)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    "stored", ["float16", "float32", "float64", ">f4", "int8", "int32", "uint32", "uint64"]
)
def test_every_value_is_rounded_as_numpy_does(frames_simd, stored, dtype):
    image, transform = pictures(1, (256, 256), stored)[0], Transform(dtype=dtype)
    if stored == "float16":
        image = np.arange(2**16, dtype=np.uint16).view(np.float16).reshape(256, 256)
    result, expected = transform(image), transformed(transform, image)
    with np.errstate(invalid="ignore"):
        is_number = image == image
        assert np.isnan(result[~is_number].astype(np.float32)).all()
    assert_same(result[is_number], expected[is_number])


def test_bytes_become_what_numpy_makes_of_them(frames_simd):
    image = np.arange(256, dtype=np.uint8).reshape(16, 16)
    assert_same(Transform(dtype="float32")(image), image / np.float32(255))


def test_images_that_are_stored_as_bfloat16():
    images = np.random.default_rng(0).random((3, 16, 16, 3)).astype(ml_dtypes.bfloat16)
    for options in {"channels_first": True}, {"dtype": "float32", "mean": 0.5}:
        assert_transformed(holding(images), Transform(shift=1, **options), [0, 1])


def test_a_batch_that_is_large_enough_for_threads_and_to_bypass_the_cache(video_frames):
    frames, ids = video_frames[:40, :141, :173], np.arange(120) % 39
    for options in {"dtype": "float32", **IMAGENET}, {"channels_first": True}, {"dtype": "float16"}:
        transform = Transform(crop=(139, 171), random=False, **options)
        batch = holding(frames, threads=3).get(ids, transform=transform)
        assert_same(batch.next_obs, transformed(transform, frames[ids + 1], lead=1))
    one, many = (holding(frames, threads=n).sample(100, transform=SHIFT) for n in (1, 3))
    assert_batch(one, many)


def test_windows_are_uniform_and_next_obs_draws_its_own():
    places = np.arange(36, dtype=np.uint8).reshape(6, 6)
    transform = Transform(crop=(5, 4), shift=1)
    known = {transformed(transform, places, w).tobytes(): w for w in windows(transform, (6, 6))}
    buffer = holding(np.stack([places] * 2))
    batch = buffer.sample(8000, transform={"obs": transform, "next_obs": transform})
    pairs = zip(batch.obs, batch.next_obs, strict=True)
    counts = collections.Counter((known[a.tobytes()], known[b.tobytes()]) for a, b in pairs)
    assert len(counts) == len(known) ** 2 == 400
    assert stats.chisquare(list(counts.values())).pvalue > 0.001


def test_a_shift_that_is_larger_than_the_image():
    transform, buffer = Transform(shift=7), holding(pictures(2, (5, 6)))
    assert_transformed(buffer, transform, [0] * 30)


def cameras(steps=9):
    rgb = pictures(steps)
    depth = np.random.default_rng(1).random((steps, 16, 20), np.float32)
    return {"rgb": rgb, "depth": depth, "wrist": pictures(steps, (18, 18, 3)), "state": depth[:, 0]}


def test_a_row_shares_its_window_across_keys_histories_and_sequences():
    buffer, of_rgb = holding(cameras()), Transform(shift=2, dtype="float32", channels_first=True)
    both = {"obs": of_rgb, ("obs", "depth"): SHIFT}
    offsets = {"obs": [-2, 0]}
    history = buffer.sample(20, offsets=offsets, transform=both)
    sequences = buffer.sample_sequences(20, 3, transform=both)
    given_ids = buffer.get([[0, 5], [3, 1]] * 10, transform=both)
    for batch, options in (history, {"offsets": offsets}), (sequences, {}), (given_ids, {}):
        plain = buffer.get(batch.ids, **options)
        colour = windows_in(batch, plain, of_rgb, key="rgb", lead=1)
        assert colour == windows_in(batch, plain, SHIFT, key="depth", lead=1)
        assert colour != windows_in(batch, plain, of_rgb, key="wrist", lead=1)
        assert len(set(colour)) > 5
        assert_same(batch.obs["state"], plain.obs["state"])
        assert_same(batch.next_obs, plain.next_obs)


def test_floats_of_two_axes_are_left_alone_unless_they_are_named():
    batch = holding(cameras()).get([0], transform=Transform(crop=8))
    assert [image.shape[1:] for image in batch.next_obs.values()] == [
        *((8, 8, 3), (16, 20), (8, 8, 3), (20,))
    ]
    with pytest.raises(ValueError, match=r"may as well be a table.*transform=\{'obs': Transform"):
        holding(cameras()["depth"]).sample(1, transform=SHIFT)


def test_an_image_among_the_extras_shares_the_window_of_obs():
    buffer, frames = ReplayBuffer(10, seed=0), pictures()
    buffer.add_episode(frames, None, np.ones(8), True, extras={"goal": frames[:0:-1]})
    batch = buffer.sample(12, transform={"obs": SHIFT, ("extras", "goal"): SHIFT})
    plain = buffer.get(batch.ids)
    assert windows_in(batch, plain, SHIFT) == windows_in(batch, plain, SHIFT, "extras", "goal")


@pytest.mark.parametrize("mean", [None, 0.5])
def test_padding_is_a_black_image(mean):
    transform = Transform(crop=9, random=False, dtype="float32", mean=mean)
    batch = holding(pictures()).sample_sequences(8, 6, boundary="pad", transform=transform)
    plain = holding(pictures()).sample_sequences(8, 6, boundary="pad")
    assert not batch.mask.all()
    assert_same((batch.obs, batch.next_obs), (transform(plain.obs), transform(plain.next_obs)))


def test_the_seed_decides_the_windows_and_they_leave_the_ids_alone():
    buffer, twin, plain = (holding(pictures()) for _ in range(3))
    batches = twin.batches(8, transform=SHIFT)
    for _ in range(3):
        batch = buffer.sample(8, transform=SHIFT)
        assert_batch(batch, next(batches))
        assert_same(batch.ids, plain.sample(8).ids)
    first, second = (buffer.get([0] * 8, transform=SHIFT).obs for _ in range(2))
    assert (first != second).any()


def test_each_epoch_and_rank_has_windows_of_its_own():
    buffer = holding(np.stack([pictures()[0]] * 17))
    options = {"epochs": 2, "world_size": 2, "seed": 0, "transform": SHIFT}
    seen = [b.obs.tobytes() for rank in (0, 1) for b in buffer.batches(4, rank=rank, **options)]
    assert len(set(seen)) == len(seen) == 8


def test_files_subsets_and_open_chunks(video_frames, tmp_path):
    holding(video_frames[:20]).save(tmp_path / "file")
    growing = ReplayBuffer(100)
    for step in range(19):
        growing.add(video_frames[step], step, 0, video_frames[step + 1], False)
    transform = Transform(crop=(40, 50), random=False, channels_first=True, dtype="float32")
    for source in Dataset.open(tmp_path / "file"), growing, growing.subset(range(5, 19)):
        for batch in (
            source.sample(8, transform=transform),
            next(source.batches(8, transform=transform)),
        ):
            assert_same(batch.next_obs, transform(video_frames[batch.ids + 1]))


@pytest.mark.parametrize("striding", ["contiguous", "unaligned"])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_out_is_filled(video_frames, striding, dtype):
    buffer, transform = holding(video_frames[:9]), Transform(channels_first=True, dtype=dtype)
    out = buffer.sample(24, transform=transform)
    out.obs = STRIDINGS[striding](out.obs)
    assert buffer.sample(24, transform=transform, out=out) is out
    assert_same(out.obs, transform(video_frames[out.ids]))
    with refused(buffer, (ValueError, TypeError), "out.obs"):
        buffer.sample(24, transform=transform, out=buffer.get([0] * 24))


def test_a_step_buffer_names_its_own_keys():
    steps, buffer = cameras(), StepBuffer(100, codec={"wrist": "none"}, seed=0)
    steps |= {"wrist": steps["rgb"][::-1], "is_first": np.arange(9) == 0}
    buffer.add_batch(steps, streams=0)
    for transform, keys in (
        (SHIFT, ["rgb", "wrist"]),
        ({"rgb": SHIFT, "depth": SHIFT}, ["rgb", "depth"]),
    ):
        for batch in (
            buffer.sample(6, 3, transform=transform),
            buffer.get(range(6), 3, transform=transform),
            next(buffer.batches(6, 3, transform=transform)),
        ):
            for row, ids in enumerate(batch["ids"]):
                assert len({window_of(batch[k][row], SHIFT, steps[k][ids], 1) for k in keys}) == 1
            for key in steps.keys() - keys:
                assert_same(batch[key], steps[key][batch["ids"]])
    with pytest.raises(ValueError, match=r"crop is \(17, 17\), but step\['rgb'\] is only 16 by"):
        buffer.sample(1, 1, transform={"rgb": Transform(crop=17)})
    with pytest.raises(ValueError, match=r"transform names 'image', but a step has only 'rgb'"):
        buffer.sample(1, 1, transform={"image": SHIFT})


@pytest.mark.parametrize(
    "shape",
    [(84, 84), (84, 84, 3), (9, 84, 84), (3, 84, 84, 3), (84, 84, 24), (4, 21, 16), (30, 20, 3, 4)],
)
@pytest.mark.parametrize("lead", [(), (1,), (128,), (2, 100)])
def test_calling_it_gives_what_a_read_gives_without_chance(shape, lead):
    image = pictures(1, shape)[0]
    transform = Transform(crop=(13, 14), shift=4, channels_first=True, dtype="float16", mean=0.5)
    fixed = dataclasses.replace(transform, random=False)
    read = holding(np.stack([image] * 2)).get(0, transform={"obs": fixed}).obs
    assert_same(read, transformed(fixed, image))
    assert_same(
        transform(np.broadcast_to(image, lead + shape)), np.broadcast_to(read, lead + read.shape)
    )


def test_it_can_be_called_on_tensors_and_lazy_frames():
    frames, transform = pictures(3), Transform(channels_first=True, dtype=torch.bfloat16)
    expected = torch.from_numpy(frames).permute(0, 3, 1, 2).div(255).bfloat16()
    assert torch.equal(transform(torch.from_numpy(frames)), expected)
    assert_same(transform(LazyFrames(list(frames))), transform(frames))
    assert transform(frames[:0]).shape == (0, 3, 16, 20)


@pytest.mark.parametrize(
    ("image", "error", "message"),
    [
        (np.zeros(5), ValueError, "must have a height and a width"),
        (np.zeros((100, 64, 48)), ValueError, "with 48 channels, or of grey ones"),
        ({"rgb": np.zeros((5, 5))}, TypeError, "call it on each image"),
        ("text", TypeError, "must be numeric"),
    ],
)
def test_what_it_cannot_be_called_on(image, error, message):
    with pytest.raises(error, match=message):
        SHIFT(image)


def test_it_is_a_value():
    transform = Transform(crop=8, dtype=np.float16, mean=torch.full((3, 1, 1), 0.485))
    assert repr(transform) == "Transform(crop=(8, 8), dtype='float16', mean=(0.485, 0.485, 0.485))"
    assert {pickle.loads(pickle.dumps(transform))} == {transform}
    assert Transform(dtype=jnp.bfloat16) == Transform(dtype=np.dtype(ml_dtypes.bfloat16))
    with pytest.raises(AttributeError):
        transform.shift = 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"crop": (3, 8, 8)}, r"crop must be \(height, width\)"),
        ({"crop": 0}, "crop must be at least 1"),
        ({"crop": 0.9}, "crop must be an integer"),
        ({"shift": -1}, "shift must be at least 0"),
        ({"random": "no"}, "random must be True or False"),
        ({"dtype": float}, "dtype must be float32"),
        ({"mean": 0.5}, "mean makes floats, so it needs a dtype"),
        ({"dtype": "float32", "std": [1, 0, 1]}, "std must be above zero"),
        ({"dtype": "float32", "mean": np.nan}, "mean must be finite"),
        ({"dtype": "float32", "mean": np.ones((3, 3))}, "one for each channel"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Transform(**options)


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (Transform(crop=(17, 4)), r"crop is \(17, 4\), but obs\['rgb'\] is only 16 by 20"),
        (Transform(dtype="float32", mean=[1, 2]), r"mean has 2 values, but obs\['rgb'\].*3 chan"),
        ({("obs", "state"): SHIFT}, r"names \('obs', 'state'\), which is no image"),
        ({"action": SHIFT}, "names 'action', which is no image"),
        ({"reward": SHIFT}, "names 'reward', which is no image"),
        ({"rgb": SHIFT}, "names 'rgb', but a batch has only .* A path is a tuple"),
        ({"obs": SHIFT, ("obs",): SHIFT}, "twice"),
        (np.flip, "must be a fastframes.Transform"),
    ],
)
def test_what_does_not_fit_is_refused_before_anything_is_drawn(transform, message):
    buffer = holding(cameras())
    for call in buffer.sample, buffer.batches, buffer.get:
        with refused(buffer, (ValueError, TypeError), message):
            call(2, transform=transform)
