"""Against datasets that Minari itself writes and reads."""

import json
import shutil

import h5py
import numpy as np
import pytest
from gymnasium import spaces

from tests.convert.support import LFS_POINTER, assert_ends, assert_same, converted, cut, joined

IMAGE = spaces.Box(0, 255, (32, 40, 3), np.uint8)
all_formats = pytest.mark.parametrize("data_format", ["hdf5", "arrow", "parquet"])


@all_formats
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


@all_formats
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


@pytest.mark.parametrize("shape", [(128,), (7, 7, 3)])
def test_numbers_that_were_stored_as_a_jpeg_are_refused(write_minari, shape):
    """Minari 0.5.3 takes an episode's array of uint8 for images, whatever its space."""
    folder, _ = write_minari(spaces.Dict(ram=spaces.Box(0, 255, shape, np.uint8), rgb=IMAGE))
    from minari.dataset._storages.hdf5_storage import encode_frame

    with h5py.File(folder / "data/main_data.hdf5", "a") as file:
        group = file["episode_0/observations"]
        files = [encode_frame(row) for row in group.pop("ram")[:]]
        group.create_dataset("ram", data=files, dtype=h5py.vlen_dtype(np.uint8))
    with pytest.raises(ValueError, match=r"obs\['ram'\]: it is .* stored as a JPEG"):
        converted(folder)
    assert len(converted(folder, keys=["rgb"])) == 9


def test_every_flag_and_single_info_is_kept(write_minari):
    folder, _ = write_minari(spaces.Box(-1, 1, (3,)))
    with h5py.File(folder / "data/main_data.hdf5", "a") as file:
        file["episode_1/terminations"][1] = file["episode_1/truncations"][4] = True
        for number in range(3):
            file[f"episode_{number}/infos/level"] = number
    batch = converted(folder)
    assert_ends(batch, [4, 7], [2, 7, 8])
    assert batch.extras["level"].tolist() == [0] * 3 + [1] * 5 + [2]


def test_a_space_of_codes_is_not_blended(write_minari):
    folder, episodes = write_minari(spaces.Box(0, 9, (16, 16, 3), np.uint8))
    grids = joined([episode.observations for episode in episodes], slice(-1))
    assert_same(converted(folder, resize=(32, 32)).obs, grids.repeat(2, 1).repeat(2, 2))


@pytest.mark.parametrize("key", ["data_format", "total_episodes", "action_space"])
def test_a_missing_key_is_named_with_its_file(write_minari, key):
    folder, _ = write_minari(spaces.Discrete(2))
    path = folder / "data/metadata.json"
    path.write_text(json.dumps({k: v for k, v in json.loads(path.read_text()).items() if k != key}))
    with pytest.raises(ValueError, match=rf"metadata\.json has no key '{key}'"):
        converted(folder)


@pytest.mark.parametrize(
    ("data_format", "name"),
    [("hdf5", "metadata.json"), ("hdf5", "main_data.hdf5"), ("parquet", "1/part-0.parquet")],
)
def test_a_git_lfs_pointer_is_named(write_minari, data_format, name):
    folder, _ = write_minari(spaces.Discrete(2), data_format=data_format)
    (folder / "data" / name).write_bytes(LFS_POINTER)
    with pytest.raises(ValueError, match=f"{name} is a Git LFS pointer"):
        converted(folder)
