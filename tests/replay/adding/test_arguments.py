"""A refused call names the argument and changes nothing."""

import functools

import numpy as np
import pytest

from fastframes import PrioritizedReplayBuffer, ReplayBuffer
from tests.replay.checks import assert_batch, everything, refused
from tests.replay.model import stacked
from tests.replay.sources import Source, add_episode, fill

STEP = Source().step()
ROWS = stacked(Source().steps(3))
ONE_OR_MANY = {"streams": "streams?", "priorities": "priorit(y|ies)"}


@pytest.fixture
def buffer():
    buffer = PrioritizedReplayBuffer(20, seed=0)
    fill(buffer, 30, episode_length=6)
    return buffer


def cases(table):
    """`{argument: (bad values, values of a bad type)}` as parameters."""
    return pytest.mark.parametrize(
        ("name", "value", "error"),
        [
            (name, value, error)
            for name, kinds in table.items()
            for values, error in zip(kinds, (ValueError, TypeError), strict=True)
            for value in values
        ],
    )


@cases(
    {
        "capacity": ([0, -1, 2**70], [1.5, "10", None]),
        "stack_size": ([0, -4, 1025, {"image": 0}], [2.5, "4"]),
        "stack_axis": ([], [0.5, "last"]),
        "dtypes": ([{"observation": "uint8"}], ["uint8", {"obs": object}, {"obs": "text"}]),
        "codec": (["zstd", ""], []),
        "n_step": ([0, -1], [1.5, "3"]),
        "gamma": ([-0.1, 1.1, np.nan], ["0.9"]),
        "max_bytes": ([0, -1], ["1GB"]),
        "threads": ([0, -1], [1.5]),
        "seed": ([-1], ["a", 0.5]),
        "alpha": ([-0.1, np.nan, np.inf], ["0.6", None]),
    }
)
def test_the_constructor(name, value, error):
    with pytest.raises(error, match=name):
        PrioritizedReplayBuffer(**{"capacity": 10, name: value})


@cases(
    {
        "stream": ([-1, 2**63, 0.5], ["a"]),
        "priority": ([-1, np.nan, np.inf], ["high"]),
    }
)
def test_add(buffer, name, value, error):
    with refused(buffer, error, name):
        buffer.add(**STEP, **{name: value})


@cases(
    {
        "streams": ([-1, [0, 1], [0, 1, -2], [[0, 1, 2]], [0.5, 1, 2]], ["abc"]),
        "mask": ([[True], [0, 1, 2], [[True] * 3]], ["abc"]),
        "priorities": ([[1, 2], [1, 2, -1], [9, 9, np.nan], [9, np.inf, 9]], ["abc"]),
        "action": ([[0, 1], 0], []),
        "reward": ([[0, 1, 2, 3]], []),
        "truncated": ([[False]], []),
    }
)
def test_add_batch(buffer, name, value, error):
    with refused(buffer, error, ONE_OR_MANY.get(name, name)):
        buffer.add_batch(**ROWS | {name: value})


@cases(
    {
        "batch_size": ([-1, 2**70], [1.5, None]),
        "n_step": ([0, -1], [1.5]),
        "gamma": ([-1, 2, np.nan], ["a"]),
        "beta": ([-1, np.nan, np.inf], ["a"]),
        "out": ([], [np.zeros(3), {}]),
    }
)
def test_sample(buffer, name, value, error):
    with refused(buffer, error, name):
        buffer.sample(**{"batch_size": 4, name: value})


@cases({"length": ([0, -1, 7], [1.5, None]), "boundary": (["wrap"], []), "beta": ([-1], [])})
def test_sample_sequences(buffer, name, value, error):
    with refused(buffer, error, name):
        buffer.sample_sequences(**{"batch_size": 4, "length": 2, name: value})


@cases(
    {
        "ids": ([], [[12.5, 13], "ab", None]),
        "action": ([[1], [1, 2.5]], ["ab"]),
        "reward": ([[1, 2, 3]], ["ab"]),
        "terminated": ([[0, 2]], []),
    }
)
def test_update(buffer, name, value, error):
    with refused(buffer, error, name):
        buffer.update(**{"ids": [12, 13], "action": [5, 5], "reward": [9, 9], name: value})


@cases(
    {"priorities": ([[5, 5, 5], [5, -1], [5, np.nan], [5, np.inf]], ["ab"]), "ids": ([], ["ab"])}
)
def test_update_priorities(buffer, name, value, error):
    with refused(buffer, error, ONE_OR_MANY.get(name, name)):
        buffer.update_priorities(**{"ids": [12, 13], "priorities": [5, 5], name: value})


@pytest.mark.parametrize("stray", [9, 30, -1, 2**63 - 1])
def test_an_id_that_is_not_held(buffer, stray):
    with refused(buffer, KeyError, str(stray)):
        buffer.get([15, stray])
    with refused(buffer, KeyError, str(stray)):
        buffer.episode_ids(stray)


@pytest.mark.parametrize("cleared", [False, True])
def test_an_empty_buffer(either_class, cleared):
    buffer = either_class(10)
    if cleared:
        fill(buffer, 3)
        buffer.clear()
    for draw in (buffer.sample, functools.partial(buffer.sample_sequences, length=1)):
        with refused(buffer, ValueError, "empty"):
            draw(1)
    with refused(buffer, KeyError):
        buffer.get([0])
    buffer.update([0], reward=[1])
    assert (len(buffer), buffer.stats()["transitions"], buffer.stats()["chunks"]) == (0, 0, 0)


def test_a_uniform_buffer_does_not_swallow_priorities():
    buffer = ReplayBuffer(10)
    with refused(buffer, (TypeError, ValueError), "PrioritizedReplayBuffer"):
        buffer.add(**STEP, priority=2)
    with refused(buffer, (TypeError, ValueError), "PrioritizedReplayBuffer"):
        buffer.add_batch(**ROWS, priorities=[1, 2, 3])


def test_ids_in_any_integer_form(buffer):
    expected = buffer.get([12, 14, 16])
    for ids in (range(12, 18, 2), (12, 14, 16), np.arange(12, 18)[::2], np.uint8([12, 14, 16])):
        assert_batch(buffer.get(ids), expected)


def test_ids_of_any_shape(buffer):
    sequences = buffer.sample_sequences(5, 3)
    assert_batch(buffer.get(sequences.ids), {"obs": sequences.obs, "reward": sequences.reward})
    assert_batch(buffer.get(12), {"obs": buffer.get([12]).obs[0], "ids": 12})


def test_padded_sequences_can_be_written_back(buffer):
    sequences = buffer.sample_sequences(1, 9, boundary="pad")
    buffer.update(sequences.ids, reward=np.full((1, 9), 50))
    buffer.update_priorities(buffer.ids, 0)
    buffer.update_priorities(sequences.ids, np.ones((1, 9)))
    held = set(sequences.ids[sequences.mask])
    assert set(buffer.sample(200).ids) == held
    assert set(10 + np.flatnonzero(everything(buffer).reward == 50)) == held


def test_update_takes_part_of_a_dict_and_one_value_for_all():
    buffer = ReplayBuffer(10)
    buffer.add_batch(**ROWS, streams=0, extras={"value": [1.0, 2.0, 3.0], "return": [0.0] * 3})
    buffer.update([0, 2], extras={"return": 7})
    assert_batch(everything(buffer), {"extras": {"value": [1.0, 2, 3], "return": [7.0, 0, 7]}})
    with refused(buffer, ValueError, "extras.*retrun"):
        buffer.update([0], extras={"retrun": 7})


def test_calls_with_no_rows(buffer):
    assert buffer.add_batch(**{name: rows[:0] for name, rows in ROWS.items()}).tolist() == []
    assert buffer.add_batch(**ROWS, mask=[False] * 3).tolist() == [-1] * 3
    buffer.update([], reward=[])
    buffer.update_priorities([], [])
    assert buffer.get([]).obs.shape == (0, 4, 12, 16)
    assert buffer.ids == range(10, 30)


def nested(depth):
    return functools.reduce(lambda inner, _: {"in": inner}, range(depth), 1)


def test_nesting_up_to_32():
    buffer, circular = ReplayBuffer(10), {}
    circular["in"] = circular
    for obs in (nested(33), nested(100_000), circular):
        with refused(buffer, ValueError, "32"):
            buffer.add(obs, 0, 0, obs, False)
    add_episode(buffer, [nested(32)] * 2)
    assert_batch(everything(buffer), {"obs": stacked([nested(32)])})


def test_a_stack_of_1024():
    frames = np.random.default_rng(0).integers(256, size=(1030, 130), dtype=np.uint8)
    stacks = np.array([frames[i : i + 1024] for i in range(7)])
    buffer = ReplayBuffer(10, stack_size=1024)
    add_episode(buffer, stacks)
    assert_batch(everything(buffer), {"obs": stacks[:-1], "next_obs": stacks[1:]})
    assert buffer.stats()["frames"] == 1030


@pytest.mark.parametrize("shape", [2**28 + 1, (2**31, 2**31)])
def test_an_observation_over_256_mib(shape):
    buffer, huge = ReplayBuffer(10), np.broadcast_to(np.uint8(0), shape)
    with refused(buffer, ValueError, "256 MiB"):
        buffer.add(huge, 0, 0, huge, False)
    assert buffer.add(**STEP) == 0
