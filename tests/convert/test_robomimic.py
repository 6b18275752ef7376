import h5py
import numpy as np
import pytest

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
    valid = np.repeat([False, True, False], [4, 9, 1])
    assert_same(batch.extras, {"states": expected["states"], "mask": {"valid": valid}})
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
