import numpy as np
import pytest

from fastframes import convert
from fastframes._convert.episodes import Columns, in_memory
from fastframes._convert.outcomes import with_outcomes


@pytest.mark.parametrize(
    ("early_ends", "terminated", "discount"),
    [
        ("each", [1, 3, 4], None),
        ("last of a run", [1, 4], [1, 1, 1, 0, 1]),
        ("none", [4], [1, 0, 1, 0, 1]),
    ],
)
def test_an_early_end_ends_the_episode_or_else_the_return(early_ends, terminated, discount):
    done = np.array([0, 1, 0, 1, 1])
    columns = with_outcomes(Columns(None, extras={"next.done": in_memory(done)}), 5, early_ends)
    assert np.flatnonzero(columns.terminated).tolist() == terminated
    np.testing.assert_equal(columns.discount, discount)
    assert columns.extras["next.done"].read(5).tolist() == done.tolist()


def test_what_has_no_meaning_stays_in_extras():
    arrays = {
        "next.reward": np.ones(2),
        "reward": np.zeros(2),
        "discount": np.array([20, 0]),
        "terminal": np.array(["A", "B"], object),
    }
    extras = {name: in_memory(array) for name, array in arrays.items()}
    columns = with_outcomes(Columns(None, extras=extras), 2, "each")
    assert columns.reward.read(2).tolist() == [1, 1]
    assert list(columns.extras) == ["reward", "discount", "terminal"]
    assert columns.discount is None and not columns.terminated.any()


@pytest.mark.parametrize("has_next_obs", [False, True])
def test_an_end_without_an_observation_after_it_is_marked(tmp_path, any_slabs, has_next_obs):
    steps = np.arange(6)
    arrays = {"obs": steps, "actions": steps, "timeouts": steps == 1, "terminals": steps == 3}
    np.savez(tmp_path / "in.npz", **arrays, **({"next_obs": steps + 1} if has_next_obs else {}))
    dataset = convert(tmp_path / "in.npz", tmp_path / "out", layout="obs-then-action")
    batch, drawn = dataset.get(steps), set(dataset.sample(500).ids)
    if has_next_obs:
        assert (batch.padded, drawn) == (None, set(steps))
    else:
        assert (np.flatnonzero(batch.padded["next_obs"]).tolist(), drawn) == ([1, 5], {0, 2, 3, 4})


def test_a_reward_that_is_no_number(tmp_path):
    np.savez(tmp_path / "in.npz", obs=[0, 1, 2], actions=[0, 0], rewards=[0, np.nan])
    with pytest.raises(ValueError, match=r"episode in\.npz: a reward is nan"):
        convert(tmp_path / "in.npz", tmp_path / "out")


@pytest.mark.parametrize(
    ("ends", "terminated"),
    [
        ({"terminateds": [0, 1, 0, 0]}, [0, 1, 0, 0]),
        ({"not_done": [1.0, 0, 1, 1]}, [0, 1, 0, 0]),
        ({"episode_id": [7, 7, 3, 3]}, [0, 0, 0, 0]),
    ],
)
def test_the_arrays_of_a_rollout_get_their_roles(tmp_path, ends, terminated):
    steps = np.arange(4)
    np.savez(tmp_path / "in.npz", obs=steps, actions=steps, r=steps, returns=steps, **ends)
    dataset = convert(tmp_path / "in.npz", tmp_path / "out", layout="obs-then-action")
    batch = dataset.get(steps)
    assert [ids.tolist() for ids in dataset.episodes()] == [[0, 1], [2, 3]]
    assert batch.obs.tolist() == batch.reward.tolist() == batch.extras["returns"].tolist()
    assert batch.terminated.tolist() == terminated


@pytest.mark.parametrize(
    ("other", "message"),
    [({"timestamps": np.arange(5)}, "Pass layout="), ({"episode_ends": [2, 4]}, "not one episode")],
)
def test_an_array_of_another_length_does_not_pass_for_the_observation(tmp_path, other, message):
    images = np.zeros((4, 16, 16, 3), np.uint8)
    np.savez(tmp_path / "in.npz", images=images, actions=np.ones(4), **other)
    with pytest.raises(ValueError, match=message):
        convert(tmp_path / "in.npz", tmp_path / "out")
