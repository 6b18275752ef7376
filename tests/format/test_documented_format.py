"""docs/file-format.md is enough to read a file: a decoder written from it gets what was added."""

import collections
import functools
import hashlib
import itertools
import re
import struct

import numpy as np
import pytest

from fastframes import (
    DatasetWriter,
    PrioritizedReplayBuffer,
    ReplayBuffer,
    StepBuffer,
    TransitionWriter,
)
from tests.format.blocks import ChecksumError
from tests.format.decoder import FLAGS, decode, map_tree
from tests.replay import make_data
from tests.support import ROOT, assert_same, noise, python

PAGE = (ROOT / "docs" / "file-format.md").read_text(encoding="utf-8")
KEPT = sorted(path.name for path in make_data.FOLDER.glob("*.ffrb"))


def stacks(frames, k, join=np.stack, axis=0):
    """As an episode shows them, whose first stack repeats its first frame."""
    padded = [frames[0]] * (k - 1) + list(frames)
    return [join(padded[i : i + k], axis) for i in range(len(frames))]


def channels_first(frames):
    return np.moveaxis(frames, -1, 1)


def with_alpha(frames):
    return np.concatenate([frames, np.full_like(frames[..., :1], 255)], -1)


def depth(dtype):
    """A curved wall that comes nearer, with a sensor's grain."""
    time, rows, columns = np.ogrid[:8, :48, :64]
    grain = np.random.default_rng(0).integers(3, size=(8, 48, 64))
    return (3000 + 7 * rows + columns**2 // 5 - 11 * time + grain).astype(dtype)


def repainted(shape, boxes):
    """Noise, on which each frame inverts one more box."""
    frames = [noise(np.random.default_rng(0), shape)]
    for box in boxes:
        frames.append(frames[-1].copy())
        frames[-1][box] ^= 255
    return frames


def random(shape, dtype="uint8"):
    return noise(np.random.default_rng(0), shape, dtype)


# Each makes observations from `game` and `video`, which are real frames.
SCENES = {
    "atari": lambda game, video: game("Pong")[:300],
    "atari, stack first": lambda game, video: stacks(game("Pong")[:70], 4),
    "atari, stack last": lambda game, video: stacks(game("Pong")[:70], 4, axis=-1),
    "atari, rgb": lambda game, video: game("Pong", rgb=True)[:20],
    "atari, rgb stack first": lambda game, video: stacks(
        channels_first(game("Pong", rgb=True)[:8]), 2, np.concatenate
    ),
    "atari, rgb stack last": lambda game, video: stacks(
        game("Pong", rgb=True)[:8], 2, np.concatenate, -1
    ),
    "atari, narrow rows": lambda game, video: game("Pong")[:20, :, :13],
    "atari, narrowed": lambda game, video: stacks(game("Pong")[:20] / np.float32(255), 4, axis=-1),
    "camera": lambda game, video: video[:12],
    "camera, channels first": lambda game, video: channels_first(video[:8]),
    "camera, grey": lambda game, video: video[:8, :61, :77, 1],
    "camera, rgba": lambda game, video: with_alpha(video[:6]),
    "camera, stack first": lambda game, video: stacks(video[:8, :64, :64], 3),
    "camera, stack last": lambda game, video: stacks(video[:8, :64, :64], 3, np.concatenate, -1),
    "camera, pausing": lambda game, video: video[[0, 1, 2, 2, 2, 3], :64],
    "camera, cuts": lambda game, video: [video[0], video[1], video[2, ::-1], video[3, ::-1]],
    "camera, fading": lambda game, video: [video[0] // 2 + np.uint8(9 * i) for i in range(5)],
    "two cameras": lambda game, video: np.stack([video[:6, :64], video[60:66, 64:128]], 1),
    "two cameras, channels first": lambda game, video: np.stack(
        [channels_first(video[:6, :64]), channels_first(video[60:66, 64:128])], 1
    ),
    "camera, then game": lambda game, video: [
        *video[:20, :84, :84, 1],
        *game("Pong")[:80],
        *video[:20, :84, :84, 1],
    ],
    "divided by 255": lambda game, video: channels_first(video[:5, :64]) / np.float32(255),
    "times 1/255": lambda game, video: video[:5, :64] * np.float32(1 / 255),
    "whole floats": lambda game, video: video[:5, :64].astype(np.float32),
    "depth, uint16": lambda game, video: depth("uint16"),
    "depth, float32": lambda game, video: depth("float32") / np.float32(1000),
    "noise": lambda game, video: random((6, 37, 41)),
    "faint noise": lambda game, video: random((4, 64, 64)) % 4,
    "every word": lambda game, video: repainted((96, 96), [np.s_[:, ::8], np.s_[:, 3::8]]),
    "wide boxes": lambda game, video: repainted((300, 300), [np.s_[5:9], np.s_[290:, 7:250]]),
    "far specks": lambda game, video: repainted((99, 99), [np.s_[::49, ::49], np.s_[-1, -1]]),
    "blank": lambda game, video: np.zeros((4, 40, 40), np.uint8),
    "small vectors": lambda game, video: random((300, 5), "float64"),
    "stacked vectors": lambda game, video: stacks(random((20, 4), "float32"), 3),
    "no bytes": lambda game, video: np.zeros((4, 0), np.uint8),
}
CASES = [(scene, "delta") for scene in SCENES] + [
    (scene, codec)
    for scene in ("atari, stack last", "divided by 255", "noise", "small vectors")
    for codec in ("lz4", "none")
]


def episode(observations):
    last = len(observations) - 2
    return [
        {"obs": obs, "action": i, "reward": i / 3, "next_obs": observations[i + 1]}
        | {"terminated": i == last}
        for i, obs in enumerate(observations[:-1])
    ]


def filled(target, steps):
    for step in steps:
        target.add(**step)
    return target


def plain(value):
    """Texts as lists of code points, which `assert_same` can compare."""
    if isinstance(value, dict):
        return {key: plain(part) for key, part in value.items()}
    if isinstance(value, tuple):
        return tuple(map(plain, value))
    if value is not None and np.asarray(value).dtype.kind in "OU":
        return np.array(np.asarray(value, object).tolist(), str)
    return value


def assert_rows(rows, steps):
    assert len(rows) == len(steps)
    for i, (row, step) in enumerate(zip(rows, steps, strict=True)):
        for name in ("obs", "next_obs", "action", "extras"):
            assert_same(plain(row[name]), plain(step.get(name)), f"{name} of row {i}")
        assert_same(row["reward"], np.float32(step["reward"]))
        assert row["terminated"] == step["terminated"]
        assert row["truncated"] == step.get("truncated", False)
        assert row["discount"] == step.get("discount")


def flagged(file, flag):
    return [i for i, row in enumerate(file.rows) if row[flag]]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """`saved(buffer)`: its file, decoded."""
    path = tmp_path_factory.mktemp("format") / "buffer.ffrb"

    def save(buffer):
        buffer.save(path)
        return decode(path.read_bytes())

    return save


@pytest.fixture(scope="module")
def fresh(saved, atari_frames, video_frames):
    """`fresh(scene, codec)`: the decoded file, and the steps that were added."""

    @functools.cache
    def make(scene, codec):
        steps = episode(SCENES[scene](atari_frames, video_frames))
        return saved(filled(ReplayBuffer(1000, codec=codec, seed=0, threads=1), steps)), steps

    return make


@functools.cache
def kept(name):
    return decode((make_data.FOLDER / name).read_bytes())


@pytest.mark.parametrize(("scene", "codec"), CASES)
def test_observations(fresh, scene, codec):
    file, steps = fresh(scene, codec)
    assert file.version == int(re.search(r"This is\s+version (\d+)", PAGE)[1])
    assert map_tree(str, file.description["options"]["codec"]) == codec
    assert_rows(file.rows, steps)
    assert flagged(file, "follows") == list(range(1, len(steps)))
    assert file.priorities is None


def test_rows_of_every_type_in_a_buffer_that_has_dropped_some(saved):
    rng, texts = np.random.default_rng(0), ["", "grüße", "stack the 🧊", "left"]

    def observe(time):
        return {"z": np.int16([time, -time]), 3: (texts[time % 4], time % 2 == 0), "a": time / 7}

    steps = [
        {
            "obs": observe(id // 3),
            "action": (noise(rng, (2, 3), "float16"), {"say": [texts[id % 3], "go"]}),
            "reward": rng.normal(size=2),
            "next_obs": observe(id // 3 + 1),
            "terminated": id % 17 == 0,
            "truncated": id % 13 == 0,
            "stream": id % 3 * 2**40,
            "extras": {"b": noise(rng, (3,), "bool"), "a": noise(rng, (), "complex64")},
            "priority": float(100 - id),
            "discount": id / 64 if id % 2 else None,
        }
        for id in range(60)
    ]
    file = saved(filled(PrioritizedReplayBuffer(50, alpha=0.5, seed=0), steps))
    assert file.first_id == 10
    assert_rows(file.rows, steps[10:])
    assert [row["stream"] for row in file.rows] == [step["stream"] for step in steps[10:]]
    assert file.priorities == pytest.approx([step["priority"] ** 0.5 for step in steps[10:]])
    assert file.largest_priority == pytest.approx(10)
    ended = [step["terminated"] or step["truncated"] for step in steps]
    assert [row["follows"] for row in file.rows[3:]] == [not end for end in ended[10:-3]]


def test_a_subset(saved, atari_frames):
    steps, ids = episode(stacks(atari_frames("Pong", rgb=True)[:12], 2)), [2, 3, 6, 9, 10]
    file = saved(filled(ReplayBuffer(20), steps).subset(ids))
    assert_rows(file.rows, [steps[id] for id in ids])
    assert flagged(file, "follows") == [0, 1, 4]
    assert flagged(file, "after_gap") == [2, 3]


def test_a_step_buffer(saved, video_frames):
    buffer, images = StepBuffer(10), video_frames[:4, :64, :64]
    for time, image in enumerate(images):
        buffer.add({"image": image, "is_first": time == 0}, stream=5)
    rows = saved(buffer).rows
    assert len(rows) == len(images)
    for time, row in enumerate(rows):
        assert_same(row["next_obs"], {'["image"]': images[time]})
        assert_same(row["extras"], {"image": None, "is_first": time == 0})
        assert (row["action"], row["reward"].shape) == (5, (0,))


def test_bfloat16(saved):
    steps = episode(np.float32([[1.5, -2], [0.25, 2**100], [0, -0.0]]))
    file = saved(filled(ReplayBuffer(2, dtypes={"obs": "bfloat16"}), steps))
    assert file.description["fields"]["obs"] == {"leaf": ["bfloat16", [2]]}
    assert_rows(file.rows, steps)


def test_an_index_of_several_blocks(saved):
    steps = [
        step | {"extras": extras}
        for step, extras in zip(episode(range(4)), random((3, 400_000)), strict=True)
    ]
    file = saved(filled(ReplayBuffer(3), steps))
    assert ("several blocks", True) in file.met
    assert_rows(file.rows, steps)


@pytest.mark.parametrize("seed", [None, 5])
def test_a_buffer_with_no_add(saved, seed):
    file = saved(ReplayBuffer(7, seed=seed))
    assert file.description["options"]["capacity"] == 7
    assert file.description["seeded"] == (seed is not None)
    assert (file.description["fields"], file.rows) == (None, [])
    assert isinstance(file.description["seed"], int)


def test_writers_and_a_lost_packet(saved):
    steps, writer, buffer = episode(range(9)), TransitionWriter(), ReplayBuffer(10)
    packets = [filled(writer, steps[i : i + 2]).flush() for i in range(0, 8, 2)]
    for i in (0, 2, 3):
        buffer.ingest(packets[i])
    file = saved(buffer)
    identity, first = struct.unpack_from("<QQ", packets[0], 24)
    assert_rows(file.rows, steps[:2] + steps[4:])
    assert flagged(file, "after_gap") == [2]
    assert {row["stream"] % 2**64 for row in file.rows} == {identity | 2**63}
    assert file.writers == [
        {
            "identity": identity,
            "last_packet": first + 3,
            "in_order_from": 2,
            "next_id": 6,
            "runs": [(first, first + 1), (first + 2, first + 4)],
        }
    ]


@pytest.mark.parametrize("version", range(1, make_data.VERSION + 1))
def test_kept_buffers(version):
    file, steps = kept(f"buffer-v{version}.ffrb"), list(make_data.steps())
    if version >= 2:
        steps += make_data.steps(10, 70)  # From a packet.
    assert (file.version, file.first_id) == (version, len(steps) - 70)
    assert_rows(file.rows, steps[-70:])
    assert file.priorities == tuple(step["priority"] for step in steps[-70:])
    assert len(file.writers) == (version >= 2)


def test_kept_camera():
    assert_rows(kept("camera-v3.ffrb").rows, list(make_data.camera_steps()))


def test_kept_dataset():
    frames = np.frombuffer(hashlib.shake_128(b"frames").digest(35 * 256), np.uint8)
    steps = episode(frames.reshape(35, 8, 32))
    steps = [step | {"reward": 1, "extras": {"task": "grüße"}} for step in steps]
    assert_rows(kept("dataset-v3.ffrb").rows, steps)


def test_kept_gaps():
    file = kept("gaps-v4.ffrb")
    steps = [
        {"obs": i, "action": i, "reward": 1, "next_obs": min(i + 1, 39), "terminated": False}
        for i in range(1, 40, 2)
    ]
    steps[-1]["truncated"] = True
    assert_rows(file.rows, steps)
    assert flagged(file, "stand_in") == [19]
    assert flagged(file, "after_gap") == list(range(1, 20))


@pytest.mark.parametrize(
    "place",
    [8, 12, 20, 24, 32, 32 + 8192, -20, -1],
    ids=["version", "header", "mark", "start", "frames", "last frames", "index", "end"],
)
def test_a_checksum_covers_each_part(place):
    content = bytearray(make_data.DATASET_FILE.read_bytes())
    content[place] ^= 1
    with pytest.raises(ChecksumError):
        decode(bytes(content))


def test_the_files_use_every_part_of_the_format(fresh):
    met = collections.defaultdict(set)
    for file in [*(fresh(*case)[0] for case in CASES), *map(kept, KEPT)]:
        for name, value in file.met:
            met[name].add(value)
    table = PAGE.partition("\n## Records\n")[2].partition("\n### ")[0]
    both = {False, True}
    in_keys_and_links = {(kind, setting) for kind in ("key", "link") for setting in both}
    expected = {
        "tag": {int(tag) for tag in re.findall(r"^\| (\d+) \|", table, re.MULTILINE)},
        "version": set(range(1, make_data.VERSION + 1)),
        "flag": set(FLAGS),
        "stack": {None, "first", "last"},
        "narrowing": {0, 1, 2, 3},
        "video": {0, 1, 2, 3},
        "bare": both,
        "apart": both,
        "starts": both,
        "key and link": {True},
        "empty link": {"delta", "predicted"},
        "side by side": in_keys_and_links,
        "colour transform": in_keys_and_links,
        "from above": in_keys_and_links,
        "channels in a colour": {3, 4},
        "several images": both,
        "several strips": both,
        "width": {0, 1, 2, 3, 4, 5, 6, 8},
    }
    for name, values in expected.items():
        assert met[name] == values, name


def test_the_decoder_imports_nothing_of_fastframes():
    source = "import sys, tests.format.decoder; print('fastframes' in sys.modules)"
    assert python("-c", source).strip() == "False"


def test_appended_entries(tmp_path):
    file = kept(make_data.APPENDED_FILE.name)
    assert file.description["metadata"] == {"fps": 30, "robot": "arm"}
    for row, step in zip(file.rows, make_data.appended_steps(), strict=True):
        assert_same((row["obs"], row["next_obs"]), (step["obs"], step["next_obs"]))
        assert (row["extras"]["task"], row["action"]) == (step["extras"]["task"], step["action"])

    # Two streams whose frames reach the disk in turns have their data in parts.
    frames = random((6, 2, 1000, 1100))
    with DatasetWriter(tmp_path / "file", codec="none") as writer:
        for now, then in itertools.pairwise(frames[:4]):
            writer.add_batch(now, [0, 0], [0, 0], then, False)
    rows = decode((tmp_path / "file").read_bytes()).rows
    assert_same(
        np.array([row["obs"] for row in rows]), np.concatenate([frames[:3, 0], frames[:3, 1]])
    )
