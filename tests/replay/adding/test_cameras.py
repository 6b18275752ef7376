"""Frames that change everywhere: a real clip in every form that cameras and simulators give."""

import itertools
import pickle

import numpy as np
import pytest

from fastframes import ReplayBuffer, TransitionWriter
from fastframes._frames import _core
from fastframes._replay.reading.compressed import BatchDecoder
from fastframes._replay.stores.shards import sample_compressed
from tests.replay import make_data
from tests.replay.checks import assert_batch, everything, through_file
from tests.replay.model import stacked
from tests.replay.sources import add_episode
from tests.support import in_subprocess, noise


def first(frames):
    return np.moveaxis(frames, -1, 1)


def stacks(frames, axis, k=3):
    """Each frame joined with those before it, along an axis of the frame."""
    window = np.maximum(np.arange(len(frames))[:, None] + np.arange(1 - k, 1), 0)
    return np.concatenate([frames[column] for column in window.T], axis + (axis >= 0))


def scaled(frames):
    return frames.astype(np.float32) / np.float32(255)


def millimetres(frames):
    return frames.sum(-1, np.uint16) + np.uint16(700)


def with_alpha(frames):
    return np.concatenate([frames, np.full_like(frames[..., :1], 255)], -1)


# name: (from RGB frames to observations, frames in a stack, the least raw over stored)
FORMS = {
    "RGB": (lambda rgb: rgb, 1, 2.3),
    "BGR": (lambda rgb: rgb[..., ::-1], 1, 2.3),
    "RGBA": (with_alpha, 1, 3),
    "grey": (lambda rgb: rgb[..., 1], 1, 1.6),
    "channel-first": (first, 1, 2.3),
    "channel-first RGBA": (lambda rgb: first(with_alpha(rgb)), 1, 3),
    "odd sides": (lambda rgb: rgb[:, :101, :67], 1, 2.1),
    "narrow": (lambda rgb: rgb[:, :, 80:87], 1, 1.7),
    "k*C,H,W": (lambda rgb: stacks(first(rgb), 0), 3, 2.3),
    "H,W,k*C": (lambda rgb: stacks(rgb, -1), 3, 2.3),
    "k,H,W,C": (lambda rgb: stacks(rgb[:, None], 0), 3, 2.3),
    "H,W,k": (lambda rgb: stacks(rgb[..., 1:2], -1), 3, 1.6),
    "cameras on an axis": (lambda rgb: np.stack([rgb, rgb[:, ::-1]], 1), 1, 2.3),
    "cameras as channels": (lambda rgb: np.concatenate([rgb, rgb[:, ::-1]], -1), 1, 2.3),
    "cameras as planes": (lambda rgb: np.concatenate([first(rgb), first(rgb[:, ::-1])], 1), 1, 2.3),
    "uint16 depth": (millimetres, 1, 2),
    "stacked uint16 depth": (lambda rgb: stacks(millimetres(rgb)[..., None], -1), 3, 2),
    "float32 depth": (lambda rgb: millimetres(rgb).astype(np.float32) / 1024, 1, 2.3),
    "k/255": (lambda rgb: scaled(first(rgb)), 1, 4 * 2.3),
    "stacked k/255": (lambda rgb: scaled(stacks(rgb, -1)), 3, 4 * 2.3),
    "k times 1/255": (lambda rgb: rgb * np.float32(1 / 255), 1, 4 * 2.3),
    "whole floats": (lambda rgb: rgb.astype(np.float32), 1, 4 * 2.3),
}


def filled(observations, **options):
    buffer = ReplayBuffer(1000, **options)
    add_episode(buffer, observations)
    assert_exact(buffer, observations)
    return buffer


def assert_exact(buffer, observations):
    assert_batch(everything(buffer), {"obs": observations[:-1], "next_obs": observations[1:]})
    batch = buffer.sample(20)
    assert_batch(batch, {"obs": observations[batch.ids], "next_obs": observations[batch.ids + 1]})


def field_of(buffer, name="obs"):
    return buffer.stats()["fields"][name]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_is_exact_and_small(video_frames, form, tmp_path):
    make, k, least = FORMS[form]
    observations = make(video_frames[:40])
    buffer = filled(observations)
    field = field_of(buffer)
    assert field["stack_size"] == k
    assert field["frames"] * observations[0].nbytes / k / field["nbytes"] > least
    assert sum(field["records"].values()) == field["frames"]
    assert field["records"]["predicted key"] > 0
    assert_exact(through_file(buffer, tmp_path / "file"), observations)


def tiles(count=80):
    """A view that scrolls over a map of grass and a few other tiles, while the light changes."""
    rng = np.random.default_rng(0)
    kinds = rng.integers(150, size=(4, 7, 7, 3), dtype=np.uint8)
    places = rng.choice(4, size=(9, count + 9), p=[0.85, 0.05, 0.05, 0.05])
    world = kinds[places].swapaxes(1, 2).reshape(63, -1, 3)
    return np.stack([world[:, 7 * i : 7 * i + 63] + np.uint8(i) for i in range(count)])


@pytest.mark.parametrize("form", ["RGB", "grey", "channel-first", "k*C,H,W", "k/255"])
def test_tiles_are_exact_and_about_as_small_as_with_lz4_alone(form, tmp_path):
    observations = FORMS[form][0](tiles())
    buffer = filled(observations)
    assert field_of(buffer)["nbytes"] < 1.25 * field_of(filled(observations, codec="lz4"))["nbytes"]
    assert_exact(through_file(buffer, tmp_path / "file"), observations)


def write_or_compare(folder):
    frames = np.load(f"{folder}/frames.npy")
    forms = [tiles(), *(make(frames) for make, _, _ in FORMS.values())]
    saved = [pickle.dumps(filled(observations, seed=0)) for observations in forms]
    with open(f"{folder}/saved", "a+b") as file:
        if file.tell() == 0:
            file.write(b"".join(saved))
        file.seek(0)
        assert file.read() == b"".join(saved)


@pytest.mark.long
def test_every_simd_level_stores_the_same_bytes(video_frames, tmp_path):
    np.save(tmp_path / "frames.npy", video_frames[:8, :75])
    for level in _core.simd_levels():
        in_subprocess(write_or_compare, str(tmp_path), env={"FASTFRAMES_SIMD": level})


@pytest.mark.parametrize("stray", [-0.0, np.nan, np.inf, 0.5, 256 / 255, -1 / 255, 1e-45])
@pytest.mark.parametrize("place", [0, 1001, -1])
def test_one_float_that_is_no_byte_comes_back_and_costs_only_its_neighbours(
    video_frames, stray, place
):
    observations = scaled(video_frames[:, :30, :31])
    observations[50].reshape(-1)[place] = stray
    field = field_of(filled(observations))
    assert 0 < field["frames"] - field["narrowed"] <= 20


def test_a_float_one_bit_from_a_byte_comes_back(video_frames):
    observations = scaled(video_frames[:20, :30, :31])
    observations.view(np.uint32)[::3, 7, 7, 1] ^= 1
    filled(observations)


def test_the_choice_follows_the_content(video_frames, atari_frames):
    game = atari_frames("Pong", rgb=True)[:120, :144]
    camera = video_frames[:, :, :160]
    alone = [field_of(filled(part)) for part in (game, camera)]
    assert not any("predicted" in kind for kind in alone[0]["records"])
    assert all("predicted" in kind for kind in alone[1]["records"])
    mixed = field_of(filled(np.concatenate([game, camera, game, camera])))
    assert mixed["nbytes"] < 1.05 * 2 * (alone[0]["nbytes"] + alone[1]["nbytes"])


@pytest.mark.parametrize("game", ["Zaxxon", "Enduro", "Riverraid"])
def test_games_that_scroll_keep_their_records(atari_frames, game):
    assert not any("predicted" in kind for kind in field_of(filled(atari_frames(game)))["records"])


@pytest.mark.parametrize("codec", ["delta", "lz4"])
@pytest.mark.parametrize("shape", [(100,), (128,), (12, 11), (64, 64), (40, 40, 3)])
def test_no_frame_takes_more_than_raw_and_a_hundredth(video_frames, codec, shape):
    rng = np.random.default_rng(0)
    calm = np.resize(video_frames[:, 70], (80, *shape))
    loudness = rng.choice([0, 0, 1, 3, 63, 127, 255, 255], 80).astype(np.uint8)
    frames = calm + (noise(rng, calm.shape).T & loudness).T
    buffer = ReplayBuffer(100_000, codec=codec, stack_size=1)
    add_episode(buffer, frames[:2])
    for obs, next_obs in itertools.pairwise(frames[1:]):
        before = field_of(buffer)
        buffer.add(obs, 0, 0, next_obs, False)
        after = field_of(buffer)
        added = (after["frames"] - before["frames"]) * obs.nbytes
        assert after["nbytes"] - before["nbytes"] <= 1.01 * added


def test_a_noisy_camera_is_smaller_than_raw_and_than_lz4(video_frames):
    grainy = np.random.default_rng(0).normal(video_frames[:20], 2).round().clip(0, 255)
    frames = grainy.astype(np.uint8)
    default, lz4 = (field_of(filled(frames, codec=codec))["nbytes"] for codec in ("delta", "lz4"))
    assert 1.3 * default < min(lz4, frames.nbytes)


def test_a_codec_for_each_key(video_frames, tmp_path):
    frames, codec = video_frames[:5], {"wrist": "none", "sides": ("lz4", "delta")}
    buffer = ReplayBuffer(10, codec=codec)
    add_episode(buffer, [{"wrist": f, "sides": (f // 64, f), "top": f} for f in frames])
    stats = through_file(buffer, tmp_path / "file").stats()
    assert stats["codec"] == codec
    kinds = {
        name: (field["codec"], {kind.split()[0] for kind in field["records"]})
        for name, field in stats["fields"].items()
        if name.startswith("obs")
    }
    assert kinds == {
        "obs['wrist']": ("none", {"raw"}),
        "obs['sides'][0]": ("lz4", {"lz4"}),
        "obs['sides'][1]": ("delta", {"predicted"}),
        "obs['top']": ("delta", {"predicted"}),
    }


def test_a_codec_for_a_key_that_is_not_there_is_refused():
    obs = {"wrist": np.zeros(3)}
    with pytest.raises(ValueError, match="wirst"):
        ReplayBuffer(10, codec={"wirst": "none"}).add(obs, 0, 0, obs, False)
    with pytest.raises(ValueError, match=r"codec\['wrist'\].*'png'"):
        ReplayBuffer(10, codec={"wrist": "png"})


@pytest.mark.parametrize("streams", [0, range(12)], ids=["one stream", "a stream a row"])
def test_threads_never_change_what_a_large_add_stores(video_frames, streams):
    frames = np.tile(video_frames[:13], (1, 3, 2, 1))
    ends = np.arange(12) % 5 == 4
    sizes = set()
    for threads in (1, 2, 5):
        buffer = ReplayBuffer(1000, threads=threads)
        buffer.add_batch(frames[:-1], ends * 1, ends * 1.0, frames[1:], ends, streams=streams)
        assert_exact(buffer, frames)
        assert buffer.stats()["episodes"] == (3 if streams == 0 else 12)
        sizes.add(field_of(buffer)["nbytes"])
    assert len(sizes) == 1


@pytest.mark.parametrize("form", ["RGB", "k*C,H,W", "stacked k/255", "uint16 depth"])
def test_packets_and_compressed_batches_carry_the_records(video_frames, form):
    observations = FORMS[form][0](video_frames[:30])
    writer, buffer = TransitionWriter(), ReplayBuffer(100)
    for part in (observations[:16], observations[15:]):
        add_episode(writer, part)
        buffer.ingest(writer.flush())
    assert_exact(buffer, observations)
    assert buffer.stats()["episodes"] == 1 and field_of(buffer)["records"]["predicted key"]
    batch, _ = BatchDecoder().decode([sample_compressed(buffer, 40)])
    assert_batch(batch, {"obs": observations[batch.ids], "next_obs": observations[batch.ids + 1]})


@pytest.mark.parametrize("name", ["camera-v3.ffrb", "camera-v2.bin"])
def test_kept_predicted_records_still_open(name):
    path, buffer = make_data.FOLDER / name, ReplayBuffer(10)
    if path.suffix == ".ffrb":
        buffer = ReplayBuffer.load(path)
    else:
        buffer.ingest(path.read_bytes())
    steps = stacked(list(make_data.camera_steps()))
    assert_batch(everything(buffer), {key: steps[key] for key in ("obs", "next_obs")})
    assert field_of(buffer, "obs['colour']")["records"].keys() == {
        "predicted key",
        "predicted link",
    }
    assert field_of(buffer, "obs['scaled']")["narrowed"] == 7
