import ast
import gc
import sys
import time

import numpy as np
import pytest

from tests.convert.support import assert_ends, assert_same, converted, cut, joined, noise, write_npz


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
    assert_ends(converted(tmp_path / "a.npz"), [2] * terminated, [2] * (not terminated))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"action": None}, "no array 'action'"),
        ({"observation": None}, "no observations"),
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
