import ast
import gc
import sys
import time

import numpy as np
import pytest

from fastframes import convert
from fastframes._cli import main
from tests.convert.support import assert_ends, assert_same, converted, cut, joined, noise, write_npz

ROWS = np.arange(6, dtype=np.float32)
FIRST, LAST = ROWS == 0, ROWS == 5
FLAGS = {"is_first": FIRST, "is_last": LAST, "is_terminal": LAST}


def saved(path, **arrays):
    np.savez(path, **arrays)
    return path


def test_drq_episodes_lose_their_dummy_row(tmp_path, any_slabs):
    folder = tmp_path / "buffer"
    episodes = [
        write_npz(folder / "20240101T000000_9_7.npz", 7),
        write_npz(folder / "20240101T000000_10_2.npz", 2, discount=np.float32([[1], [1], [0]])),
    ]
    for stray in (".DS_Store", "._20240101T000000_9_7.npz", "notes.txt", "preview.mp4"):
        (folder / stray).write_bytes(b"\0")
    batch, later = converted(folder), joined(episodes, slice(1, None))
    assert_same(batch.obs, joined(episodes, slice(-1))["observation"])
    assert_same(batch.next_obs, later["observation"])
    assert_same(batch.action, later["action"])
    assert_same(batch.reward, later["reward"][:, 0])
    assert_same(batch.extras, {"discount": later["discount"]})
    assert_ends(batch, [8], [6])


def test_dreamer_episodes_have_keys_and_flags(tmp_path, any_slabs):
    obs = {"image": noise(4, 64, 64, 3), "joints": np.asfortranarray(noise(4, 2, 3) / 2)}
    first, last = np.arange(4) == 0, np.arange(4) == 3
    rest = {"is_first": first, "is_last": last, "is_terminal": last, "log_score": np.arange(4)}
    write_npz(tmp_path / "a.npz", 3, observation=None, discount=None, **obs, **rest)
    batch = converted(tmp_path / "a.npz")
    assert_same(batch.obs, joined([obs], slice(-1)))
    assert_same(batch.extras, {"log_score": np.arange(1, 4)})
    assert_ends(batch, [2], [])


@pytest.mark.parametrize(
    ("arrays", "terminated"),
    [
        ({"is_terminal": np.array(True)}, True),
        ({"is_terminal": np.array(False)}, False),
        ({"discount": np.array(0.0)}, True),
        ({"discount": np.array(0.99)}, False),
    ],
)
def test_a_single_value_says_how_the_episode_ended(tmp_path, arrays, terminated):
    write_npz(tmp_path / "a.npz", 3, **arrays)
    batch = converted(tmp_path / "a.npz")
    assert_ends(batch, [2] * terminated, [2] * (not terminated))
    for name, value in arrays.items():
        assert batch.extras[name].tolist() == [value] * 3


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"action": None}, "no array 'action'"),
        ({"observation": None}, "Pass layout="),
        ({"actions": np.ones(4)}, "both 'action' and 'actions'"),
        ({"rewards": np.ones(4)}, "both 'rewards' and 'reward'"),
        ({"stepid": np.ones(4)}, "chunk of a stream"),
        ({"done": np.array([0, 1, 0, 1])}, "not one episode"),
        ({"done": np.zeros((4, 2))}, "done has 2 values a step"),
        ({"next_obs": np.ones(4)}, "'next_obs' pairs with no observation"),
        ({"observation": noise(3, 9, 32, 32)}, "obs has 3 rows, but 3 steps need 4"),
        ({"is_first": np.array([True, False, True, False])}, "not one episode"),
        ({"info": np.array([{}] * 4)}, "pickled objects, which are never loaded"),
    ],
)
def test_a_bad_episode_is_named(tmp_path, arrays, message):
    write_npz(tmp_path / "buffer/a.npz", 3)
    write_npz(tmp_path / "buffer/b.npz", 3, **arrays)
    with pytest.raises(ValueError, match=rf"episode b\.npz: .*{message}"):
        converted(tmp_path / "buffer")


def test_a_cut_file_is_named(tmp_path):
    write_npz(tmp_path / "buffer/a.npz", 3)
    cut(tmp_path / "buffer/a.npz")
    with pytest.raises(ValueError, match=r"episode a\.npz: "):
        converted(tmp_path / "buffer")


def test_threads_may_take_turns_in_the_middle_of_a_header(tmp_path):
    """A finaliser can hand over to another thread wherever the garbage collector runs."""

    def hand_over(phase, info):
        if sys._getframe(1).f_code is ast.parse.__code__:
            time.sleep(0.001)

    logs = {f"log_{n}": np.arange(3) for n in range(5)}
    episodes = [write_npz(tmp_path / f"buffer/{n}.npz", 2, **logs) for n in range(4)]
    thresholds = gc.get_threshold()
    gc.callbacks.append(hand_over)
    gc.set_threshold(1, 10**6, 10**6)
    try:
        batch = converted(tmp_path / "buffer")
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.remove(hand_over)
    assert_same(batch.next_obs, joined(episodes, slice(1, None))["observation"])


@pytest.mark.parametrize(
    "arrays",
    [
        {"observation": ROWS, "action": ROWS + 1, "reward": ROWS},
        {"image": ROWS, "action": ROWS[:, None], "reward": ROWS},  # It happens to start with zeros.
        {"obs": ROWS, "actions": ROWS, "rewards": ROWS, "dones": LAST},
        {"observation": ROWS, "action": ROWS[:, None], "reward": ROWS, "discount": ROWS**0},
        {"image": ROWS, "action": ROWS[:, None] + 1, "reward": ROWS, **FLAGS},  # As RLDS has them.
        {"image": ROWS, "action": ROWS[:, None] % 5, "reward": ROWS, **FLAGS},
        {"image": ROWS, "action": np.arange(6), "reward": ROWS, **FLAGS},
    ],
)
def test_a_file_with_two_readings_needs_a_layout(tmp_path, arrays):
    path = saved(tmp_path / "a.npz", **arrays)
    with pytest.raises(ValueError, match=r"layout='obs-then-action'.*layout='action-then-obs'"):
        converted(path)
    actions = arrays.get("action", arrays.get("actions"))
    for layout, first in ("obs-then-action", 0), ("action-then-obs", 1):
        batch = converted(path, layout=layout)
        obs = batch.obs["image"] if "image" in arrays else batch.obs
        assert_same((obs, batch.action), (ROWS[: 6 - first], actions[first:]))
        assert_same(batch.reward, ROWS[first:])


@pytest.mark.parametrize("name", ["20240101T000000_0_5", f"20240101T000000-{'0a' * 16}-6"])
def test_the_agents_own_file_names_show_the_layout(tmp_path, name):
    path = saved(tmp_path / f"{name}.npz", image=ROWS, action=ROWS, reward=ROWS)
    assert_same(converted(path).action, ROWS[1:])


def test_the_command_takes_a_layout_and_counts_the_episodes(tmp_path, capsys):
    path = saved(tmp_path / "a.npz", obs=ROWS, action=ROWS, done=ROWS == 2)
    command = ["convert", str(path), str(tmp_path / "a.ffrb")]
    assert main(command) == 1
    assert "--layout obs-then-action" in capsys.readouterr().err
    assert main([*command, "--layout", "obs-then-action"]) == 0
    assert "2 episodes, 6 steps" in capsys.readouterr().out


def test_a_layout_that_cannot_hold_is_refused(tmp_path, video_path):
    path = saved(tmp_path / "a.npz", obs=ROWS, action=ROWS[1:])
    with pytest.raises(ValueError, match="leave layout out"):
        converted(path, layout="action-then-obs")
    with pytest.raises(ValueError, match=r"layout is only for \.npz"):
        convert(video_path, tmp_path / "a.ffrb", layout="obs-then-action")


def test_one_more_observation_than_actions_shows_the_layout(tmp_path, any_slabs):
    steps = {"actions": -ROWS[:5], "rewards": ROWS[1:], "value": ROWS[:5], "done": LAST[1:]}
    batch = converted(saved(tmp_path / "a.npz", observations=ROWS, **steps))
    assert_same((batch.obs, batch.action, batch.next_obs), (ROWS[:5], -ROWS[:5], ROWS[1:]))
    assert_same((batch.reward, batch.extras), (ROWS[1:], {"value": ROWS[:5], "done": LAST[1:]}))
    assert_ends(batch, [4], [])


@pytest.mark.parametrize(
    "names",
    [
        ("obs", "next_obs", "action", "rewards", "done"),
        ("observations", "next_observations", "actions", "reward", "terminals"),
        ("obs", "obs2", "act", "rew", "dones"),
    ],
)
def test_transitions_keep_their_rewards_and_episodes(tmp_path, any_slabs, names):
    obs, done = noise(6, 64, 64, 3), np.array([0, 1, 1, 0, 0, 0], bool)
    following = np.where(done[:, None, None, None], 7, np.roll(obs, -1, 0))
    arrays = dict(zip(names, (obs, following, -ROWS, ROWS, done), strict=True))
    batch = converted(saved(tmp_path / "a.npz", **arrays, cost=ROWS))
    assert_same((batch.obs, batch.next_obs), (obs, following))
    assert_same((batch.action, batch.reward), (-ROWS, ROWS))
    assert_same(batch.extras, {names[4]: done, "cost": ROWS})
    assert_ends(batch, [1, 2], [5])


@pytest.mark.parametrize(
    ("flags", "terminated", "truncated"),
    [
        ({"done": ROWS % 3 == 2, "truncated": ROWS == 2}, [5], [2]),
        ({"terminals": ROWS == 2, "timeouts": LAST}, [2], [5]),
        ({"is_last": ROWS % 3 == 2, "is_terminal": LAST}, [5], [2]),
        ({"episode_starts": ROWS % 3 == 0}, [], [2, 5]),
    ],
)
def test_no_step_leads_into_the_next_episode(tmp_path, any_slabs, flags, terminated, truncated):
    path = saved(tmp_path / "a.npz", obs=ROWS, action=ROWS, **flags)
    batch = converted(path, layout="obs-then-action")
    assert_ends(batch, terminated, truncated)
    assert batch.next_obs.tolist() == [1, 2, 2, 4, 5, 5]
    assert_same(batch.extras, flags)


def test_drq_discounts_enter_the_returns(tmp_path, any_slabs):
    write_npz(tmp_path / "buffer/a.npz", 3)
    write_npz(tmp_path / "buffer/b.npz", 3, discount=np.float32([[1], [0.5], [1], [0.25]]))
    batch = convert(tmp_path / "buffer", tmp_path / "a.ffrb").get([0, 3], n_step=3, gamma=1)
    assert batch.reward.tolist() == [0.5 + 1 + 1.5, 0.5 + 0.5 * (1 + 1.5)]
    assert batch.discount.tolist() == [1, 0.125]


def test_dreamer_may_be_terminal_without_a_reset(tmp_path):
    """Its last discount is 1 - done, also at a time limit."""
    arrays = FLAGS | {"is_terminal": ROWS == 2, "discount": 1.0 - LAST}
    path = saved(tmp_path / "a.npz", image=ROWS, action=ROWS[:, None], reward=ROWS, **arrays)
    batch = convert(path, tmp_path / "a.ffrb").get(range(5), gamma=1)
    assert_ends(batch, [1], [4])
    assert batch.discount.tolist() == [1, 0, 1, 1, 1]
    assert batch.next_obs["image"].tolist() == [1, 2, 3, 4, 5]
