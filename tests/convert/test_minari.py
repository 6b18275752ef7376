"""Against datasets that Minari itself writes and reads."""

import json
import shutil

import h5py
import numpy as np
import pytest
from gymnasium import spaces

from tests.convert.support import assert_ends, assert_same, converted, cut, joined

IMAGE = spaces.Box(0, 255, (32, 40, 3), np.uint8)
both_formats = pytest.mark.parametrize("data_format", ["hdf5", "arrow"])


@both_formats
@pytest.mark.parametrize("jpeg", [True, False])
def test_steps_equal_what_minari_returns(write_minari, any_slabs, data_format, jpeg):
    space = spaces.Dict(
        rgb=IMAGE,
        grey=spaces.Box(0, 255, (32, 32), np.uint8),
        grid=spaces.Box(0, 255, (7, 7, 3), np.uint8),
        arm=spaces.Dict(pose=spaces.Box(-1, 1, (2, 3)), grip=spaces.Discrete(4)),
        pair=spaces.Tuple([spaces.MultiBinary([2, 2]), spaces.MultiDiscrete([3, 4])]),
    )

    def info(time):
        return {"time": time, "body": {"pose": np.full((2, 2), time / 2)}}

    folder, episodes = write_minari(space, info, data_format=data_format, jpeg_encoding=jpeg)
    batch = converted(folder)
    observations = [episode.observations for episode in episodes]
    assert_same(batch.obs, joined(observations, slice(-1)))
    assert_same(batch.next_obs, joined(observations, slice(1, None)))
    assert_same(batch.action, joined([episode.actions for episode in episodes]))
    assert_same(batch.extras, joined([episode.infos for episode in episodes], slice(1, None)))
    assert batch.reward.tolist() == joined([episode.rewards for episode in episodes]).tolist()
    assert_ends(batch, [7], [2, 8])


def test_jpeg_images_of_one_length_are_decoded(write_minari):
    class Blank(spaces.Box):
        def sample(self):
            return np.full(self.shape, 80, np.uint8)

    folder, _ = write_minari(Blank(0, 255, (32, 32), np.uint8))
    assert_same(converted(folder).obs, np.full((9, 32, 32), 80, np.uint8))


@pytest.mark.parametrize("part", ["data", "data/main_data.hdf5"])
def test_the_data_folder_or_file_may_be_named(write_minari, part):
    folder, _ = write_minari(IMAGE)
    assert_same(converted(folder / part).obs, converted(folder).obs)


def test_the_environment_is_never_made(write_minari):
    folder, _ = write_minari(IMAGE)
    path = folder / "data/metadata.json"
    metadata = json.loads(path.read_text()) | {"env_spec": '{"entry_point": "no_such:Env"}'}
    path.write_text(json.dumps(metadata), "utf-8-sig")
    assert len(converted(folder)) == 9


@both_formats
def test_keys_reach_into_dicts(write_minari, data_format):
    arm = spaces.Dict(pose=spaces.Box(-1, 1, (3,)), grip=spaces.Discrete(4))
    folder, episodes = write_minari(
        spaces.Dict(rgb=IMAGE, arm=arm), lambda time: {"a": time, "b": 0}, data_format=data_format
    )
    batch = converted(folder, keys=["arm/pose", "a"])
    poses = joined([episode.observations["arm"]["pose"] for episode in episodes], slice(-1))
    assert_same(batch.obs, {"arm": {"pose": poses}})
    assert list(batch.extras) == ["a"]


def test_a_missing_observation_names_the_episode(write_minari):
    folder, _ = write_minari(spaces.Box(-1, 1, (3,)))
    with h5py.File(folder / "data/main_data.hdf5", "a") as file:
        file["episode_1/observations"].resize(5, axis=0)
    with pytest.raises(ValueError, match="episode 1: obs has 5 rows, but 5 steps need 6"):
        converted(folder)


@pytest.mark.parametrize("damage", [lambda path: cut(path / "part-0.arrow"), shutil.rmtree])
def test_a_damaged_arrow_episode_is_named(write_minari, damage):
    folder, _ = write_minari(IMAGE, data_format="arrow")
    damage(folder / "data/1")
    with pytest.raises(ValueError, match="episode 1: "):
        converted(folder)
