"""The buffer finds stacks in the data. Hints change what that costs and nothing else."""

import numpy as np
import pytest

from fastframes import FrameDeque, ReplayBuffer
from tests.replay.checks import assert_batch, everything
from tests.replay.sources import LAYOUTS, Field, add_episode, fill, stacks_of
from tests.support import noise


def layout_of(buffer, name="obs"):
    field = buffer.stats()["fields"][name]
    return field["stack_size"], field["stack_axis"]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("k", [2, 3, 4, 8])
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_every_layout_is_found(layout, k, dtype):
    buffer, field = ReplayBuffer(200), Field(layout, k, dtype=dtype, style="noise")
    assert_batch_after_filling(buffer, field)
    assert layout_of(buffer) == (k, field.axis)
    assert buffer.stats()["frames"] < 200 * 1.3


def assert_batch_after_filling(buffer, fields):
    rows = fill(buffer, 200, fields, episode_length=100)
    assert_batch(everything(buffer), rows)


@pytest.mark.parametrize("layout", ["k,H,W", "H,W,k*C"])
def test_unstacked_observations_are_each_stored_once(layout):
    buffer = ReplayBuffer(200)
    assert_batch_after_filling(buffer, Field(layout, k=1, style="noise"))
    assert layout_of(buffer)[0] == 1
    assert buffer.stats()["frames"] < 200 * 1.1


def test_each_field_finds_its_own_layout():
    fields = {"front": Field("H,W,k*C", 3), "rest": (Field("k,H,W", 4), Field(None, dtype="f4"))}
    buffer = ReplayBuffer(200)
    assert_batch_after_filling(buffer, fields)
    assert layout_of(buffer, "obs['front']") == (3, 2)
    assert layout_of(buffer, "obs['rest'][0]") == (4, 0)


@pytest.mark.parametrize("layout", ["k,H,W", "H,W,k", "k,H,W,C", "H,W,k*C"])
@pytest.mark.parametrize("blank", [False, True], ids=["picture", "blank"])
def test_it_keeps_looking_while_the_screen_is_still(layout, blank):
    frames = noise(np.random.default_rng(0), (700, 12, 16, 3 if "C" in layout else 1))
    frames[:400] = 0 if blank else frames[0]
    buffer, stacks = ReplayBuffer(700), stacks_of(frames, layout)
    add_episode(buffer, stacks)
    assert_batch(everything(buffer), {"obs": stacks[:-1], "next_obs": stacks[1:]})
    assert layout_of(buffer) == (4, LAYOUTS[layout][1])
    assert buffer.stats()["bytes"]["frames"] < frames[400:].nbytes * 1.5


def test_a_layout_that_changes_halfway_is_still_exact():
    frames, buffer = noise(np.random.default_rng(0), (300, 4, 4, 16)), ReplayBuffer(1000)
    first = np.concatenate([stacks_of(frames[:, 0]), stacks_of(frames[:, 1], "H,k,W"), frames])
    add_episode(buffer, first)
    assert_batch(everything(buffer), {"obs": first[:-1], "next_obs": first[1:]})


@pytest.mark.parametrize(
    "hints",
    [
        *({"stack_size": size} for size in (1, 2, 3, 5, 12, 1024)),
        *({"stack_axis": axis} for axis in (1, 2, -1)),
        {"stack_size": 4, "stack_axis": -1},
        {"stack_size": 2, "stack_axis": 0},
    ],
    ids=str,
)
def test_a_wrong_hint_costs_only_memory(hints):
    assert_batch_after_filling(ReplayBuffer(200, **hints), Field())


def test_hints_by_key_hold_from_the_first_step():
    buffer = ReplayBuffer(10, stack_size={"a": 4, "b": 2}, stack_axis={"a": 0, "b": -1})
    blank = {"a": np.zeros((4, 16, 16), np.uint8), "b": np.zeros((16, 16, 6), np.uint8)}
    buffer.add(blank, 0, 0, blank, False)
    assert (layout_of(buffer, "obs['a']"), layout_of(buffer, "obs['b']")) == ((4, 0), (2, 2))


@pytest.mark.parametrize("compress", [False, True])
def test_lazy_frames_from_a_deque(atari_frames, compress):
    frames, deque = atari_frames("Pong"), FrameDeque(4, compress)
    deque.reset(frames[0])
    lazy = [deque.stack()] + [deque.append(frame) or deque.stack() for frame in frames[1:]]
    buffer, stacks = ReplayBuffer(400), stacks_of(frames)
    add_episode(buffer, lazy)
    assert_batch(everything(buffer), {"obs": stacks[:-1], "next_obs": stacks[1:]})
    assert layout_of(buffer) == (4, 0)
