"""The drop-in gives LeRobot's items, from the cache or without it."""

import pickle

import numpy as np
import pytest
import torch
from lerobot.datasets.lerobot_dataset import LeRobotDataset as Theirs
from lerobot.transforms import ImageTransforms, ImageTransformsConfig
from PIL import Image
from torch.utils.data import DataLoader, default_collate

from fastframes.compat.lerobot import LeRobotDataset, _cameras, _handover, _tables
from tests.lerobot.recordings import DEPTH, NAMES, STATE, TOP, WRIST


def assert_same(ours, theirs):
    assert list(ours) == list(theirs)
    for key, value in theirs.items():
        if isinstance(value, torch.Tensor):
            torch.testing.assert_close(ours[key], value, rtol=0, atol=0, equal_nan=True, msg=key)
            assert ours[key].is_contiguous() == value.is_contiguous(), key
        else:
            assert repr(ours[key]) == repr(value), key


def assert_alike(ours, theirs):
    assert len(ours) == len(theirs)
    torch.manual_seed(0)
    expected = [theirs[i] for i in range(len(theirs))]
    torch.manual_seed(0)
    for item, other in zip(ours.__getitems__(range(len(ours))), expected, strict=True):
        assert_same(item, other)


@pytest.fixture
def only_cached(monkeypatch):
    """After it is called, decoding a frame for the drop-in fails the test."""

    def forbid():
        for kind in _cameras.Video, _cameras.Pictures:
            monkeypatch.setattr(kind, "decode", lambda *_: pytest.fail("a frame was decoded"))

    return forbid


@pytest.mark.parametrize("name", NAMES)
def test_every_kind_of_dataset(folder, name, only_cached):
    arguments, plain = ("test/a", folder / name), Theirs("test/a", folder / name)
    deltas = {key: [-0.1, 0] for key in plain.meta.camera_keys} | {"action": [0, 0.1, 0.9]}
    ours = LeRobotDataset(*arguments)
    only_cached()
    assert_alike(ours, plain)
    if name.startswith(("open_gop", "nulls")):  # LeRobot itself fails at such offsets.
        deltas = None
    options = {"delta_timestamps": deltas, "return_uint8": True, "depth_output_unit": "m"}
    assert_alike(LeRobotDataset(*arguments, **options), Theirs(*arguments, **options))


@pytest.mark.parametrize("cache_bytes", [None, 0, 60_000])
@pytest.mark.parametrize(
    "options",
    [
        {"episodes": [2, 0], "delta_timestamps": {TOP: [0], STATE: [-0.2, 0], "timestamp": [0.1]}},
        {"episode_filter": lambda episode: episode["length"] > 6, "return_uint8": True},
        {"video_backend": "pyav", "delta_timestamps": {WRIST: [0.3, -0.3, 0]}},
        {"image_transforms": ImageTransforms(ImageTransformsConfig(enable=True))},
    ],
)
def test_options(robot, tmp_path, options, cache_bytes):
    ours = LeRobotDataset("test/a", robot, cache_dir=tmp_path, cache_bytes=cache_bytes, **options)
    assert_alike(ours, Theirs("test/a", robot, **options))


def test_indexes_and_large_tables(robot, monkeypatch):
    monkeypatch.setattr(_tables, "_LARGEST_JOINED", 0)
    options = {"delta_timestamps": {"action": [0, 0.5]}}
    ours, theirs = LeRobotDataset("test/a", robot, **options), Theirs("test/a", robot, **options)
    assert len(ours.reader.table().numbers["action"]._pieces) > 1
    assert_alike(ours, theirs)
    assert_same(pickle.loads(pickle.dumps(ours))[np.int64(-1)], theirs[-1])
    assert_same(ours[3:5][1], theirs[4])
    assert len(list(ours)) == len(theirs)


@pytest.mark.parametrize("workers", [0, 1])
def test_batches_of_a_loader(robot, workers):
    context = {"num_workers": workers, "multiprocessing_context": "fork" if workers else None}
    ours = DataLoader(LeRobotDataset("test/a", robot), 7, **context)
    for batch, other in zip(ours, DataLoader(Theirs("test/a", robot), 7), strict=True):
        assert_same(batch, other)


def changing(items):
    batch = default_collate(items)
    batch[WRIST] = batch[WRIST] + 1
    return batch


@pytest.mark.parametrize(
    "collate_fn", [None, changing, lambda items: dict(default_collate(items)), list]
)
def test_a_workers_batches_never_change_under_their_holder(robot, collate_fn):
    def batches(kind, workers):
        context = {"multiprocessing_context": "fork"} if workers else {}
        order = [*range(24)] * 4
        return DataLoader(
            kind("test/a", robot),
            3,
            sampler=order,
            num_workers=workers,
            collate_fn=collate_fn,
            **context,
        )

    ours = batches(LeRobotDataset, 1)
    kept = [batch for number, batch in enumerate(ours) if number % 3 == 0]
    for batch, other in zip(kept, list(batches(Theirs, 0))[::3], strict=True):
        mine, theirs = (each[0] if collate_fn is list else each for each in (batch, other))
        assert type(mine) is dict
        assert_same(mine, theirs)


def counting_blocks(items):
    batch = default_collate(items)
    batch["blocks"] = len(_handover._blocks)
    return batch


def test_a_worker_uses_its_shared_memory_again(robot):
    options = {"num_workers": 1, "multiprocessing_context": "fork", "collate_fn": counting_blocks}
    loader = DataLoader(LeRobotDataset("test/a", robot), 3, sampler=[*range(24)] * 5, **options)
    assert 2 <= max(batch["blocks"] for batch in loader) <= 16


def test_a_loader_skips_no_code_of_a_subclass_or_a_wrapper(robot):
    class Subclass(LeRobotDataset):
        def __getitem__(self, index):
            return super().__getitem__(index)["index"] + 100

    class Wrapper:
        inner = LeRobotDataset("test/a", robot)

        def __getattr__(self, name):
            return getattr(self.inner, name)

        def __getitem__(self, index):
            return self.inner[index]["index"] + 100

    for dataset in Subclass("test/a", robot), Wrapper():
        assert next(iter(DataLoader(dataset, 2, sampler=range(2)))).tolist() == [100, 101]


@pytest.mark.parametrize("cache_bytes", [None, 0])
@pytest.mark.parametrize("name", ["av1", "images", "depth_video_mm", "depth_tiff_mm"])
def test_resize(folder, tmp_path, name, cache_bytes):
    key, options = (
        DEPTH if "depth" in name else TOP,
        {"cache_dir": tmp_path, "cache_bytes": cache_bytes},
    )
    ours = LeRobotDataset("test/a", folder / name, resize=(16, 32), **options)
    whole = Theirs("test/a", folder / name)[9][key].numpy()
    if key == DEPTH:
        expected = whole[:, 2::4, 1::2]
    else:
        picture = Image.fromarray(np.rint(whole * 255).astype("u1").transpose(1, 2, 0))
        small = np.asarray(picture.resize((32, 16), Image.Resampling.BILINEAR))
        expected = small.transpose(2, 0, 1) / np.float32(255)
    np.testing.assert_array_equal(ours[9][key].numpy(), expected, strict=True)
    assert ours.meta.shapes[key] == (16, 32, len(whole))
    assert Theirs("test/a", folder / name).meta.shapes[key][:2] == (64, 64)
    with pytest.raises(ValueError, match="resize names 'top', but the cameras are"):
        LeRobotDataset("test/a", folder / name, resize={"top": (8, 8)})
