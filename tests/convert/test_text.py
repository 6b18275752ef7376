"""Text in a source comes out as text."""

import h5py
import numpy as np
import pytest
from gymnasium import spaces

from tests.convert.support import converted, write_npz, write_robomimic


@pytest.mark.parametrize("data_format", ["hdf5", "arrow", "parquet"])
def test_minari(write_minari, data_format):
    space = spaces.Dict(mission=spaces.Text(8, charset="abé"), cell=spaces.Discrete(9))
    folder, episodes = write_minari(space, lambda t: {"phase": f"é{t}"}, data_format=data_format)
    batch = converted(folder)
    missions = [episode.observations["mission"] for episode in episodes]
    assert batch.obs["mission"].tolist() == [text for texts in missions for text in texts[:-1]]
    assert batch.next_obs["mission"].tolist() == [text for texts in missions for text in texts[1:]]
    assert batch.extras["phase"].tolist() == [f"é{t}" for t in (1, 2, 3, 1, 2, 3, 4, 5, 1)]


@pytest.mark.parametrize("encode", [str, str.encode])
def test_npz(tmp_path, encode):
    write_npz(tmp_path / "a.npz", 2, goal=np.array([encode(text) for text in ("a", "café", "")]))
    batch = converted(tmp_path / "a.npz")
    assert batch.obs["goal"].tolist() == ["a", "café"]
    assert batch.next_obs["goal"].tolist() == ["café", ""]


def test_robomimic(tmp_path):
    goals = np.array(["lift", "café"], h5py.string_dtype())
    demo = {"obs/goal": goals, "obs/x": np.ones(2), "actions": np.ones((2, 7))}
    batch = converted(write_robomimic(tmp_path / "a.hdf5", {"demo_0": demo}))
    assert batch.obs["goal"].tolist() == ["lift", "café"]


@pytest.mark.parametrize("encode", [str, str.encode])
def test_a_single_value_in_an_npz_file_goes_with_every_step(tmp_path, encode):
    write_npz(tmp_path / "a.npz", 2, task=encode("café"), operator=np.int16(7))
    write_npz(tmp_path / "b.npz", 1, task=encode("tea"), operator=np.int16(8))
    extras = converted(tmp_path).extras
    assert extras["task"].tolist() == ["café", "café", "tea"]
    assert extras["operator"].tolist() == [7, 7, 8] and extras["operator"].dtype == np.int16


def test_a_single_value_in_a_demo_goes_with_every_step(tmp_path):
    with h5py.File(tmp_path / "demos.hdf5", "w") as file:
        demo = file.create_group("data/demo_0")
        demo["actions"], demo["obs/state"] = np.zeros((2, 7)), np.zeros((2, 3))
        demo["task"], demo["operator"] = "café", 7
    extras = converted(tmp_path / "demos.hdf5").extras
    assert (extras["task"].tolist(), extras["operator"].tolist()) == (["café"] * 2, [7, 7])
