import io
import json

import h5py
import numpy as np
import pytest
from PIL import Image

from fastframes import convert
from tests.convert.support import (
    assert_ends,
    assert_same,
    converted,
    following,
    joined,
    noise,
    write_robomimic,
)


def demo(steps, done=0):
    images = noise(steps + 1, 48, 48, 3)
    return {
        "obs/image": images[:-1],
        "next_obs/image": images[1:],
        "actions": noise(steps, 7) / 255,
        "rewards": np.arange(steps, dtype=float),
        "dones": np.r_[np.ones(steps - 1, int), done],
        "states": noise(steps, 5) / 2,
    }


def test_demos_come_in_natural_order_with_their_splits(tmp_path, any_slabs):
    demos = {"demo_1": demo(4), "demo_2": demo(9, done=1), "demo_10": demo(1)}
    path = write_robomimic(tmp_path / "lift.hdf5", demos)
    with h5py.File(path, "a") as file:
        file["mask/valid"] = np.array(["demo_2"], "S")
    batch, expected = converted(path), joined(list(demos.values()))
    assert_same(batch.obs, {"image": expected["obs/image"]})
    assert_same(batch.next_obs, {"image": expected["next_obs/image"]})
    assert_same(batch.action, expected["actions"])
    assert batch.extras.pop("episode")[[0, 4, 13]].tolist() == list(demos)
    valid = np.repeat([False, True, False], [4, 9, 1])
    assert_same(
        batch.extras,
        {"states": expected["states"], "dones": expected["dones"], "mask": {"valid": valid}},
    )
    assert batch.reward.tolist() == expected["rewards"].tolist()
    assert_ends(batch, [12], [3, 13])


def test_observations_and_actions_are_enough(tmp_path, any_slabs):
    images = noise(8, 48, 48, 3)
    demos = {"demo_0": {"obs/image": images, "actions": np.ones((8, 2))}}
    batch = converted(write_robomimic(tmp_path / "a.h5", demos))
    assert_same(batch.next_obs["image"], following([images]))
    assert not batch.reward.any()
    assert_ends(batch, [], [7])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"obs/image": noise(3, 48, 48, 3)}, r"obs\['image'\] has 3 rows, but 4 steps need 4"),
        ({"states": np.ones((4, 6))}, r"extras\['states'\].*keys can leave out"),
    ],
)
def test_a_demo_that_does_not_fit_is_named(tmp_path, change, message):
    path = write_robomimic(tmp_path / "a.hdf5", {"demo_0": demo(4), "demo_1": demo(4) | change})
    with pytest.raises(ValueError, match=f"episode demo_1: .*{message}"):
        converted(path)


@pytest.mark.parametrize("way", ["link", "soft link", "virtual", "raw"])
def test_other_files_are_not_read(tmp_path, way):
    other = str(write_robomimic(tmp_path / "private.hdf5", {"demo_0": demo(4)}))
    path = write_robomimic(tmp_path / "a.hdf5", {"demo_0": demo(4)})
    with h5py.File(path, "a") as file:
        group = file["data/demo_0"]
        if way == "link":
            group["leak"] = h5py.ExternalLink(other, "data/demo_0/rewards")
        elif way == "soft link":
            file["door"] = h5py.ExternalLink(other, "data/demo_0")
            group["leak"] = h5py.SoftLink("/door/rewards")
        elif way == "virtual":
            layout = h5py.VirtualLayout((4,), float)
            layout[:] = h5py.VirtualSource(other, "data/demo_0/rewards", (4,))
            group.create_virtual_dataset("leak", layout)
        else:
            group.create_dataset("leak", (4,), "u1", external=[(other, 0, 4)])
    with pytest.raises(ValueError, match="episode demo_0: leak is stored in another file"):
        converted(path)


def test_success_stops_the_returns_but_not_the_demo(tmp_path, any_slabs):
    dones = np.array([0, 1, 0, 1, 1, 1])
    path = write_robomimic(tmp_path / "a.hdf5", {"demo_0": demo(6) | {"dones": dones}})
    dataset = convert(path, tmp_path / "a.ffrb")
    batch = dataset.get(range(6), gamma=1)
    assert len(dataset.episodes()) == 1
    assert_ends(batch, [5], [])
    assert batch.discount.tolist() == (1 - dones).tolist()
    assert_same(batch.extras["dones"], dones)


def test_rewards_and_ends_may_have_other_names(tmp_path):
    arrays = {"obs/x": np.ones(3), "actions": np.ones(3), "reward": np.arange(3)}
    path = write_robomimic(tmp_path / "a.hdf5", {"demo_0": arrays})
    with h5py.File(path, "a") as file:
        file["data/demo_0/is_terminal"], file["data/demo_0/obs/fov"] = True, 60
    batch = converted(path)
    assert batch.reward.tolist() == [0, 1, 2]
    assert_ends(batch, [2], [])
    del batch.extras["episode"]
    assert_same(batch.extras, {"is_terminal": np.ones(3, bool), "obs": {"fov": np.full(3, 60)}})


@pytest.mark.parametrize(
    ("group", "name", "value"),
    [
        ("data", "problem_info", {"language_instruction": "open the café"}),
        ("data", "problem_info", {"language_instruction": ['"open the', ' café"']}),
        ("data/demo_0", "ep_meta", {"lang": "open the café"}),
    ],
)
def test_an_instruction_in_an_attribute_is_the_task(tmp_path, group, name, value):
    path = write_robomimic(tmp_path / "a.hdf5", {"demo_0": demo(2)})
    with h5py.File(path, "a") as file:
        file[group].attrs[name] = json.dumps(value)
    assert converted(path, keys=["image"]).extras["task"].tolist() == ["open the café"] * 2


@pytest.mark.parametrize("obs", ["obs", "obs/joint_pos"])
def test_isaac_lab(tmp_path, any_slabs, obs):
    pose = "articulation/robot/root_pose"
    demos = {
        f"demo_{n}": {
            obs: noise(n, 9) / 2,
            "actions": noise(n, 7) / 2,
            f"states/{pose}": noise(n, 7) / 4,
            f"initial_state/{pose}": noise(1, 7, seed=n) / 8,
        }
        for n in (1, 3)
    }
    unplayed = {"demo_4": {f"initial_state/{pose}": np.ones((1, 7))}}
    path = write_robomimic(tmp_path / "a.hdf5", demos | unplayed)
    with h5py.File(path, "a") as file:
        file["data/demo_3"].attrs["success"] = True
        file["data/demo_4"].attrs["num_samples"] = 0
    batch, expected = converted(path), joined(list(demos.values()))
    assert_same(batch.obs if obs == "obs" else batch.obs["joint_pos"], expected[obs])
    assert_same(batch.action, expected["actions"])
    initial = expected[f"initial_state/{pose}"].repeat([1, 3], 0)
    for name, poses in ("states", expected[f"states/{pose}"]), ("initial_state", initial):
        assert_same(batch.extras[name], {"articulation": {"robot": {"root_pose": poses}}})
    assert batch.extras["success"].tolist() == [False, True, True, True]


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize("form", ["padded", "ragged", "string", "opaque", "npz", "npz string"])
def test_image_files_in_an_array_are_decoded(tmp_path, any_slabs, kind, form):
    files = []
    for picture in noise(3, 20, 24, 3):
        Image.fromarray(picture).save(file := io.BytesIO(), kind)
        files.append(file.getvalue())
    strings = np.array(files, "S4000")
    ragged = np.empty(3, h5py.vlen_dtype(np.uint8))
    for i, file in enumerate(files):
        ragged[i] = np.frombuffer(file, np.uint8)
    forms = {"ragged": ragged, "opaque": strings.view("V4000")}
    rows = strings if "string" in form else forms.get(form, strings.view("u1").reshape(3, -1))
    if "npz" in form:
        np.savez(path := tmp_path / "a.npz", top=rows, action=np.ones(2))
    else:
        arrays = {"obs/top": rows[:2], "next_obs/top": rows[1:], "actions": np.ones(2)}
        path = write_robomimic(tmp_path / "a.hdf5", {"demo_0": arrays})
    batch, expected = converted(path), np.stack([Image.open(io.BytesIO(file)) for file in files])
    assert_same((batch.obs["top"], batch.next_obs["top"]), (expected[:2], expected[1:]))
