import tracemalloc

import numpy as np
import pytest
from PIL import Image

from fastframes import Dataset, convert
from fastframes._cli import main
from fastframes._convert import slabs
from fastframes._convert.resizing import resizer_for
from fastframes._images import image_axes
from tests.convert.support import assert_same, converted, noise


def saved(tmp_path, **obs):
    """An episode of one step, whose two observations are equal."""
    rows = {key: np.stack([value, value]) for key, value in obs.items()}
    np.savez(tmp_path / "a.npz", action=np.ones(1), **rows)
    return tmp_path / "a.npz"


def resized(tmp_path, resize, **obs):
    batch = converted(saved(tmp_path, **obs), resize=resize)
    assert_same(batch.next_obs, batch.obs)
    return {key: rows[0] for key, rows in batch.obs.items()}


def bilinear(picture, height, width):
    return np.asarray(Image.fromarray(picture).resize((width, height), Image.Resampling.BILINEAR))


def doubled(picture):
    return picture.repeat(2, 0).repeat(2, 1)


@pytest.mark.parametrize("size", [(224, 224), (96, 96), (50, 300)])
def test_pictures_are_scaled_as_by_pillow(tmp_path, size):
    picture = noise(192, 160, 3)

    def forms(rgb):
        return {
            "top": rgb,
            "wrist": rgb.transpose(2, 0, 1),
            "both": np.stack([rgb, rgb[..., ::-1]]),
            "four": rgb[..., [0, 1, 2, 0]],
            "greyImage": rgb[..., 0],
            "pixels": np.tile(rgb.transpose(2, 0, 1), (3, 1, 1)),
        }

    expected = bilinear(picture, *size)
    obs = resized(tmp_path, size, **forms(picture), rgb=picture / 255)
    assert np.abs(obs.pop("rgb") * 255 - expected).max() <= 1
    assert_same(obs, forms(expected))


def test_no_label_or_depth_is_made_up(tmp_path):
    plane = noise(16, 24)
    obs = {
        "objects": plane,
        "seg_image": plane[..., None],
        "instanceSegmentation": noise(16, 24, 3),
        "depth_image": plane,
        "range": plane.astype(np.uint16),
        "ids": plane.astype(np.int32),
        "seen": plane > 9,
        "distance": plane[..., None] / 2,
        "xyz": noise(16, 24, 3) / 2,
    }
    assert_same(resized(tmp_path, (32, 48), **obs), {k: doubled(v) for k, v in obs.items()})


def test_only_images_change(tmp_path):
    others = {
        "embedding": noise(77, 512) / 2,
        "image_features": noise(1, 64, 64) / 2,
        "tokens": noise(77, 512),
        "points": noise(256, 32) / 2,
        "cloud": noise(100, 3) / 2,
        "clouds": noise(16, 256, 3) / 2,
        "voxels": noise(16, 16, 16),
    }
    obs = resized(tmp_path, (20, 20), image=noise(32, 32, 3), **others)
    assert obs.pop("image").shape == (20, 20, 3)
    assert_same(obs, others)


def test_a_dict_changes_only_its_keys(tmp_path):
    obs = {"top": noise(32, 32, 3), "wrist": noise(32, 32, 3), "depth": noise(8, 6) / 2}
    expected = obs | {"top": bilinear(obs["top"], 9, 7), "depth": doubled(obs["depth"])}
    assert_same(resized(tmp_path, {"top": (9, 7), "depth": (16, 12)}, **obs), expected)
    command = ["convert", "--resize", "top=9x7", str(tmp_path / "a.npz"), str(tmp_path / "b.ffrb")]
    assert main([*command, "--resize", "depth=16x12"]) == 0
    assert_same(Dataset.open(tmp_path / "b.ffrb")[0].obs, expected)
    assert main([*command, "--resize", "16x12"]) == 1


def test_a_key_covers_the_images_under_it():
    sizes, picture = {"arm": (4, 4), "arm/top": (8, 8)}, noise(16, 16, 3)
    assert resizer_for(sizes, "arm/top", None, picture).size == (8, 8)
    assert resizer_for(sizes, "arm/wrist", None, picture).size == (4, 4)
    assert resizer_for(sizes, "arm/table", None, picture[..., 0] / 2) is None
    assert resizer_for(sizes, "armrest", None, picture) is None


def test_what_a_source_declares_counts():
    plane = noise(8, 8)
    for content, expected in ("picture", bilinear(plane, 16, 16)), ("depth", doubled(plane)):
        assert_same(resizer_for((16, 16), "top", content, plane)(plane), expected)
    assert resizer_for((16, 16), "top", "no image", noise(32, 32, 3)) is None


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((8, 6), (0, 1, None)),
        ((2, 2, 3), (0, 1, 2)),
        ((3, 8, 8), (1, 2, 0)),
        ((4, 8, 8, 3), (1, 2, 3)),
        ((8, 8, 8), None),
        ((8,), None),
    ],
)
def test_the_axes_of_a_declared_image(shape, axes):
    assert image_axes(shape, np.float32, is_declared=True) == axes


def test_enlarging_goes_in_bounded_pieces(tmp_path, monkeypatch):
    monkeypatch.setattr(slabs, "SLAB_BYTES", 400_000)
    np.savez(tmp_path / "a.npz", image=np.zeros((201, 16, 16, 3), np.uint8), action=np.ones(200))
    convert(tmp_path / "a.npz", tmp_path / "a.ffrb", resize=(8, 8))  # For the imports.
    tracemalloc.start()
    try:
        convert(tmp_path / "a.npz", tmp_path / "a.ffrb", resize=(256, 256))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 200 * 256 * 256 * 3 / 5
