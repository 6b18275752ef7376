"""Zarr, ALOHA, folders of HDF5 files and of pictures, and flat arrays of transitions."""

import json
import shutil
import sys

import cv2
import h5py
import imagecodecs.numcodecs
import numcodecs
import numpy as np
import pytest
import zarr
from PIL import Image

from fastframes import Dataset, DatasetWriter, convert
from tests.convert.support import (
    assert_ends,
    assert_same,
    converted,
    following,
    noise,
    write_robomimic,
    write_video,
)
from tests.support import python

IMAGES, ACTIONS = noise(9, 32, 48, 3), noise(9, 2) / np.float32(255)


def metadata_of(source):
    return Dataset.open(source.parent / "out.ffrb").metadata


def write_zarr(path, arrays, version=2, ends=(4, 9), **options):
    """As Diffusion Policy's ReplayBuffer lays it out."""
    root = zarr.open_group(path, mode="w", zarr_format=version, attributes={"fps": 10})
    root.create_array("meta/episode_ends", data=np.array(ends))
    for name, array in arrays.items():
        own = {"chunks": (2, *array.shape[1:])} | (options if array.ndim == 4 else {})
        root.create_array(f"data/{name}", data=array, **own)
    return path


@pytest.mark.parametrize("packing", ["folder", "zip", "zip of a folder"])
@pytest.mark.parametrize("version", [2, 3])
def test_diffusion_policy(tmp_path, version, packing, any_slabs):
    arrays = {"img": IMAGES.astype("f4"), "state": ACTIONS + 1, "action": ACTIONS}
    path = write_zarr(tmp_path / "pusht" / "replay.zarr", arrays, version)
    if packing != "folder":
        shutil.make_archive(tmp_path / "a.zarr", "zip", path if packing == "zip" else path.parent)
        path = tmp_path / "a.zarr.zip"
    batch = converted(path)
    assert_same(batch.action, arrays.pop("action"))
    assert_same(batch.obs, arrays)
    assert_same(batch.next_obs["img"], following(np.split(arrays["img"], [4])))
    assert_ends(batch, [], [3, 8])
    assert metadata_of(path) == {"fps": 10}


def test_umi_has_jpeg_xl_and_no_action(tmp_path, monkeypatch):
    imagecodecs.numcodecs.register_codecs(verbose=False)
    codec = {"compressors": imagecodecs.numcodecs.Jpegxl(level=99), "chunks": (1, 32, 48, 3)}
    path = write_zarr(
        tmp_path / "a.zarr", {"camera0_rgb": IMAGES, "robot0_eef_pos": ACTIONS}, **codec
    )
    batch = converted(path)
    assert_same(batch.obs["camera0_rgb"], zarr.open(path, mode="r")["data/camera0_rgb"][:])
    assert batch.action is None
    monkeypatch.setitem(sys.modules, "imagecodecs.numcodecs", None)
    with pytest.raises(ImportError, match="codec imagecodecs_jpegxl is not installed"):
        converted(path)
    assert list(converted(path, keys=["robot0_eef_pos"]).obs) == ["robot0_eef_pos"]


@pytest.mark.parametrize("place", ["compressor", "filters"])
def test_a_zarr_cannot_name_a_codec_that_runs_code(tmp_path, monkeypatch, place):
    path = write_zarr(tmp_path / "a.zarr", {"img": IMAGES})
    description = path / "data/img/.zarray"
    codec = {"id": "pickle"} if place == "compressor" else [{"id": "pickle"}]
    description.write_text(json.dumps(json.loads(description.read_text()) | {place: codec}))
    monkeypatch.setattr(numcodecs.Pickle, "decode", lambda *_: pytest.fail("it was unpickled"))
    with pytest.raises(ValueError, match="its codec 'pickle'"):
        converted(path)


def test_a_zarr_that_is_not_whole_is_refused(tmp_path):
    path = write_zarr(tmp_path / "a.zarr", {"state": ACTIONS, "reward": np.zeros(9)})
    assert not converted(path).reward.any()
    (path / "data/state/2.0").unlink()
    with pytest.raises(ValueError, match="data/state has only 4 of its 5 chunks"):
        converted(path)
    a = zarr.open_array(path / "data/state").with_config({"write_empty_chunks": True})
    a[:] = a[:]  # as the message advises
    assert not converted(path).obs["state"][4:6].any()
    with pytest.raises(ValueError, match=r"obs\['img'\]: .* counts 8 rows"):
        converted(write_zarr(path, {"img": IMAGES}, ends=[4, 8]))
    with pytest.raises(ValueError, match="must rise"):
        converted(write_zarr(path, {"img": IMAGES}, ends=[9, 4]))


def write_aloha(path, images, is_compressed):
    """Returns the pictures as ALOHA's own loader decodes them."""
    path.parent.mkdir(exist_ok=True)
    with h5py.File(path, "w") as file:
        file.attrs.update(sim=False, compress=is_compressed)
        stored = images
        if is_compressed:
            files = [cv2.imencode(".jpg", image)[1] for image in images]
            file["compress_len"] = np.float32([list(map(len, files))])
            stored = np.stack([np.pad(each, (0, 9000 - len(each))) for each in files])
            images = np.stack([cv2.imdecode(row, 1) for row in stored])
        file["observations/images/cam_high"] = stored
        file["observations/qpos"], file["action"] = (
            ACTIONS[: len(images)] + 1,
            ACTIONS[: len(images)],
        )
    return images


@pytest.mark.parametrize("is_compressed", [False, True])
def test_aloha(tmp_path, is_compressed, any_slabs):
    parts = {"episode_2": IMAGES[:4], "episode_10": IMAGES[4:]}
    folder = tmp_path / "task"
    images = [write_aloha(folder / f"{k}.hdf5", v, is_compressed) for k, v in parts.items()]
    (folder / "episode_2_video.mp4").write_text("a preview")
    batch, actions = converted(folder), np.concatenate([ACTIONS[:4], ACTIONS[:5]])
    assert_same(batch.obs, {"images": {"cam_high": np.concatenate(images)}, "qpos": actions + 1})
    assert_same(batch.action, actions)
    assert batch.extras["episode"].tolist() == ["episode_2"] * 4 + ["episode_10"] * 5
    assert_ends(batch, [], [3, 8])
    assert metadata_of(folder) == {"sim": False}
    write_robomimic(folder / "other.hdf5", {"demo_0": {"obs/x": ACTIONS, "actions": ACTIONS}})
    with pytest.raises(ValueError, match=r"differ in their layout, .*other\.hdf5 \(robomimic\)"):
        converted(folder)


def test_a_suite_of_libero(tmp_path):
    (folder := tmp_path / "libero_10").mkdir()
    for task, width in ("lift", 3), ("open", 2):
        arrays = {"obs/rgb": IMAGES, "actions": ACTIONS, "states": np.ones((9, width))}
        with h5py.File(write_robomimic(folder / f"{task}.hdf5", {"demo_0": arrays}), "a") as file:
            file["data"].attrs["problem_info"] = json.dumps({"language_instruction": task})
            file["data"].attrs["env_args"] = json.dumps(
                {"env_kwargs": {"control_freq": 20, "a": task}}
            )
    extras = converted(folder).extras
    assert extras["task"].tolist() == ["lift"] * 9 + ["open"] * 9
    assert extras["episode"][[0, 9]].tolist() == ["lift/demo_0", "open/demo_0"]
    assert_same(extras["states"][[0, 9]], np.array([[1, 1, 1], [1, 1, np.nan]]))
    assert metadata_of(folder) == {"fps": 20}


@pytest.mark.parametrize("has_next", [False, True])
def test_d4rl(tmp_path, has_next, any_slabs):
    rows, obs = np.arange(9), ACTIONS + 1
    with h5py.File(path := tmp_path / "hopper.hdf5", "w") as file:
        file.update(observations=obs, actions=ACTIONS, rewards=rows / 2)
        file.update(terminals=rows == 2, timeouts=rows == 5)
        file["infos/qpos"], file["metadata/algorithm"] = rows, "SAC"
        file["metadata/policy/fc0/weight"] = np.ones((4, 2))
        if has_next:
            file["next_observations"] = np.roll(obs, -1, 0)
    batch = converted(path)
    assert_same((batch.obs, batch.action, batch.extras["infos/qpos"]), (obs, ACTIONS, rows))
    assert_same(batch.next_obs, np.roll(obs, -1, 0) if has_next else following(np.split(obs, 3)))
    assert_ends(batch, [2], [5, 8])
    assert metadata_of(path) == {"algorithm": "SAC"}


def test_ogbench(tmp_path, any_slabs):
    rows, path = np.arange(9), tmp_path / "visual-cube.npz"
    np.savez_compressed(
        path, observations=IMAGES, actions=ACTIONS, terminals=rows % 5 == 3, qpos=rows
    )
    with pytest.raises(ValueError, match=r"'obs-then-action'.*'action-then-obs'.*'ogbench'"):
        converted(path)
    batch, steps = converted(path, layout="ogbench"), np.array([0, 1, 2, 4, 5, 6, 7])
    assert_same((batch.obs, batch.next_obs), (IMAGES[steps], IMAGES[steps + 1]))
    assert_same((batch.action, batch.extras), (ACTIONS[steps], {"qpos": steps}))
    assert_ends(batch, [], [2, 6])
    shutil.copy(path, path.with_stem("visual-cube-val"))
    with pytest.raises(ValueError, match="is the validation set"):
        convert(tmp_path, tmp_path / "all.ffrb", layout="ogbench")
    np.savez(path, observations=IMAGES, actions=ACTIONS, terminals=rows == 3)
    with pytest.raises(ValueError, match="the last row's `terminals` is not set"):
        converted(path, layout="ogbench")


def write_pictures(folder, names, images=IMAGES):
    folder.mkdir(parents=True, exist_ok=True)
    for name, image in zip(names, images, strict=False):
        Image.fromarray(image).save(folder / name)


def test_folders_of_pictures(tmp_path, any_slabs):
    root, depth = tmp_path / "runs", IMAGES[..., 0] * np.uint16(200)
    for episode, rows in ("run2", slice(4)), ("run10", slice(4, 9)):
        write_pictures(root / episode / "rgb", [f"{i}.png" for i in range(8, 13)], IMAGES[rows])
        write_pictures(
            root / episode / "depth", [f"1.{i}.png" for i in (1, 15, 2, 25, 3)], depth[rows]
        )
    (root / "run2" / "rgb" / "._8.png").write_text("macOS")
    batch = converted(root)
    assert_same(batch.obs, {"depth": depth, "rgb": IMAGES})
    assert batch.extras["episode"].tolist() == ["run2"] * 4 + ["run10"] * 5
    assert_ends(batch, [], [3, 8])
    assert_same(converted(root / "run2" / "rgb").obs, IMAGES[:4])


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["0.png", "1.png", "2.png", "4.png"], "missing or doubled after 2.png"),
        (["left_0.png", "right_0.png"], "may be of two cameras"),
        (["cam0_0.png", "cam0_1.png", "cam1_0.png", "cam1_1.png"], "another may count cameras"),
        ([], "episode b: it has no pictures"),
    ],
)
def test_pictures_that_may_not_be_one_cameras_frames(tmp_path, names, message):
    write_pictures(tmp_path / "runs" / "a", ["0.png"])
    write_pictures(tmp_path / "runs" / "b", names)
    with pytest.raises(ValueError, match=message):
        converted(tmp_path / "runs")


def test_cameras_are_neither_taken_for_episodes_nor_paired_out_of_step(tmp_path):
    for camera, first in ("front", 0), ("wrist", 2):
        write_pictures(tmp_path / "runs" / "a" / camera, [f"{first + i}.png" for i in range(3)])
    with pytest.raises(ValueError, match="may be the cameras of one episode"):
        converted(tmp_path / "runs" / "a")
    with pytest.raises(ValueError, match=r"start at different frames: front/0\.png, wrist/2"):
        converted(tmp_path / "runs")


def test_a_kill_leaves_nothing_that_opens(tmp_path):
    write_video(tmp_path / "a.mp4", IMAGES)
    (out := tmp_path / "out").mkdir()
    program = (
        "import os, sys, fastframes; from fastframes._replay.formats import files;"
        "files.write = lambda *_, **__: os._exit(0); fastframes.convert(*sys.argv[1:]); 1 / 0"
    )
    python("-c", program, tmp_path / "a.mp4", out / "a.ffrb")
    assert len(Dataset.open(out)) == 0
    assert convert(tmp_path / "a.mp4", out / "a.ffrb").metadata == {"fps": 30}


@pytest.mark.parametrize(
    ("out", "options", "message"),
    [
        ("a.mp4", {"to": "lerobot"}, "a.mp4 has another format's suffix"),
        ("b.ffrb", {"to": "lerobot"}, "which is a folder"),
        ("b", {"to": "minari"}, "to must be 'lerobot' or None"),
        ("b", {"to": "lerobot", "resize": (8, 8)}, "leave them out"),
        ("b", {"to": "lerobot"}, "LeRobot needs a frame rate"),
    ],
)
def test_the_way_back_refuses(tmp_path, out, options, message):
    with DatasetWriter(tmp_path / "a.ffrb") as writer:
        writer.add_episode(IMAGES, ACTIONS, np.zeros(9), True)
    with pytest.raises(ValueError, match=message):
        convert(tmp_path / "a.ffrb", tmp_path / out, **options)
    assert [path.name for path in tmp_path.iterdir()] == ["a.ffrb"]


def test_our_file_does_not_take_another_formats_suffix(tmp_path):
    write_video(tmp_path / "a.mp4", IMAGES)
    with pytest.raises(ValueError, match=r"b\.mp4 has another format's suffix"):
        convert(tmp_path / "a.mp4", tmp_path / "b.mp4")


@pytest.mark.parametrize(
    ("counts", "cause"),
    [
        ({"left": 5, "wrist": 4}, "may be the cameras of one episode"),
        ({"left/episode_0": 2, "wrist/episode_0": 2}, "episode_0 is named as an episode"),
        ({"train/ep0": 2, "val/ep0": 3}, "ep0 is named as an episode"),
    ],
)
def test_cameras_are_not_taken_for_episodes_nor_the_reverse(tmp_path, counts, cause):
    for name, count in counts.items():
        (folder := tmp_path / "source" / name).mkdir(parents=True)
        for number in range(count):
            Image.fromarray(IMAGES[number]).save(folder / f"{number}.png")
    with pytest.raises(ValueError, match=cause):
        converted(tmp_path / "source")
