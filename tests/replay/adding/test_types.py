"""The first add, or `dtypes`, fixes the types. A value that a cast would change is refused."""

import collections

import numpy as np
import pytest

from fastframes import LazyFrames, ReplayBuffer
from tests.replay.checks import assert_batch, everything, refused, through_file
from tests.replay.model import stacked
from tests.replay.sources import Field, add_episode, fill
from tests.support import DTYPES, assert_same

STEP = {
    "obs": np.zeros((4, 6), np.uint8),
    "action": 1,
    "reward": 0,
    "next_obs": np.ones((4, 6), np.uint8),
    "terminated": False,
    "extras": {"value": np.float32(0), "count": np.int8(0)},
}


def started(**first):
    buffer = ReplayBuffer(10)
    buffer.add(**STEP | first)
    return buffer


@pytest.mark.parametrize("dtype", [dtype for dtype in DTYPES if dtype != "longdouble"])
@pytest.mark.parametrize("layout", ["k,H,W", "H,W,k", None])
def test_every_bit_of_every_dtype_comes_back(dtype, layout, codec):
    buffer = ReplayBuffer(40, codec=codec)
    rows = fill(buffer, 40, Field(layout, dtype=dtype), episode_length=25)
    assert_batch(everything(buffer), rows)


@pytest.mark.parametrize("dtype", ["longdouble", "clongdouble", ">u2", ">f8"])
def test_wide_and_byte_swapped_dtypes_keep_their_values(dtype):
    buffer = ReplayBuffer(10)
    observations = (np.arange(5 * 200, dtype=np.longdouble).reshape(5, 200) / 3).astype(dtype)
    add_episode(buffer, observations)
    batch = everything(buffer)
    assert batch.obs.dtype.type is observations.dtype.type
    assert (batch.obs == observations[:-1]).all() and (batch.next_obs == observations[1:]).all()


def test_steps_follow_by_bytes_not_by_value():
    buffer = ReplayBuffer(10)
    for obs, next_obs in [(1.0, np.nan), (np.nan, 0.0), (-0.0, 1.0)]:
        buffer.add(obs, 0, 0, next_obs, False)
    assert buffer.episode_ids(0).tolist() == [0, 1]
    assert_same(everything(buffer).obs, np.array([1.0, np.nan, -0.0]))


def test_the_dtypes_of_a_batch():
    buffer = started()
    buffer.add(**STEP | {"reward": 0.1, "truncated": 1})
    expected = {
        "action": np.array([1, 1], np.int64),
        "reward": np.array([0, 0.1], np.float32),
        "terminated": np.array([False, False]),
        "truncated": np.array([False, True]),
        "discount": np.array([0.99, 0.99], np.float32),
        "ids": np.array([0, 1], np.int64),
        "weight": np.ones(2, np.float32),
        "is_first": None,
        "mask": None,
    }
    assert_batch(everything(buffer), expected)


def test_nested_structures_come_back_whatever_the_order_of_their_keys():
    buffer, lazy = ReplayBuffer(10), LazyFrames([[1, 2], [3, 4]])
    obs = {"z": (True, {"deep": 2.5}), "a": lazy, 3: np.int8(-1)}
    reordered = collections.OrderedDict(reversed(obs.items()))
    buffer.add(obs, (1, {"x": [0.5]}), [1, 2], reordered, False)
    expected = {"z": ([True], {"deep": [2.5]}), "a": [lazy], 3: np.array([-1], np.int8)}
    assert_batch(everything(buffer), {"obs": expected, "next_obs": expected})
    assert_batch(everything(buffer), {"action": ([1], {"x": [[0.5]]}), "extras": None})
    assert_same(everything(buffer).reward, np.array([[1, 2]], np.float32))


def test_dtypes_fixes_types_before_the_first_add():
    dtypes = {"obs": {"image": "uint8", "x": np.float32}, "action": np.int8, "extras": "float32"}
    buffer, obs = ReplayBuffer(10, dtypes=dtypes), {"image": [1, 255], "x": 0.5}
    buffer.add(obs, 3, 0, obs, False, extras={"value": 0.1})
    expected = {
        "obs": {"image": np.array([[1, 255]], np.uint8), "x": np.array([0.5], np.float32)},
        "action": np.array([3], np.int8),
        "extras": {"value": np.array([0.1], np.float32)},
    }
    assert_batch(everything(buffer), expected)


KEPT = [
    ("uint8", 255),
    ("uint8", 7.0),
    ("uint8", True),
    ("bool", 1),
    ("int8", np.int64(-128)),
    ("int64", 2.0**53),
    ("uint64", 2**64 - 1),
    ("float32", 0.5),
    ("float32", 2**24),
    ("float32", np.inf),
    ("float32", np.nan),
    ("float64", np.float32(0.1)),
    ("float16", 0.25),
    ("complex64", 1.5),
]
CHANGED = [
    ("uint8", 256),
    ("uint8", -1),
    ("uint8", 0.5),
    ("uint8", np.nan),
    ("uint8", np.int8(-1)),
    ("bool", 2),
    ("int64", 2**63),
    ("int64", 2.0**63),
    ("int64", np.inf),
    ("uint64", -1),
    ("float64", 2**53 + 1),
    ("float32", 1e300),
    ("float16", 0.1),
    ("float64", 1j),
]


def add_one(buffer, field, value, how):
    step = {"obs": 0, "action": 0, "reward": 0, "next_obs": 0, "terminated": False, field: value}
    buffer.add(**step) if how == "add" else buffer.add_batch(**stacked([step]))


@pytest.mark.parametrize("how", ["add", "add_batch"])
@pytest.mark.parametrize("field", ["obs", "action"])
class TestCasts:
    @pytest.mark.parametrize(("dtype", "value"), KEPT)
    def test_that_keep_the_value_are_made(self, field, dtype, value, how):
        buffer = ReplayBuffer(10, dtypes={field: dtype})
        add_one(buffer, field, value, how)
        assert_batch(everything(buffer), {field: np.array([value], dtype)})

    @pytest.mark.parametrize(("dtype", "value"), CHANGED)
    def test_that_would_change_it_are_refused(self, field, dtype, value, how):
        buffer = ReplayBuffer(10)
        add_one(buffer, field, np.zeros((), dtype), how)
        with refused(buffer, (ValueError, TypeError), field):
            add_one(buffer, field, value, how)


@pytest.mark.parametrize("how", ["add", "add_batch"])
@pytest.mark.parametrize("field", ["obs", "action"])
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_a_float_type_that_the_user_named_rounds(field, dtype, how, tmp_path):
    new = ReplayBuffer(10, dtypes={field: dtype})
    add_one(new, field, 0.1, how)
    for buffer in new, through_file(new, tmp_path / "saved"):
        add_one(buffer, field, np.float64(0.3), how)
        assert_same(getattr(buffer.get([0, buffer.ids[-1]]), field), np.array([0.1, 0.3], dtype))
        with refused(buffer, ValueError, f"{field} .*wider"):
            add_one(buffer, field, 1e300, how)


def test_unless_named_only_rewards_actions_and_extras_round_to_float32():
    buffer, single = ReplayBuffer(10), np.float32(0.5)
    buffer.add(single, single, 0, single, False, extras={"value": single})
    buffer.add(0.5, 0.1, 0.1, 0.5, False, extras={"value": 0.1})
    rounded = np.array([0.1], np.float32)
    assert_batch(buffer.get([1]), {"action": rounded, "reward": rounded})
    assert_same(buffer.get([1]).extras, {"value": rounded})
    with refused(buffer, ValueError, "next_obs .*name float32 to have values rounded"):
        buffer.add(0.5, 0.1, 0.1, 0.1, False, extras={"value": 0.1})


@pytest.mark.parametrize("how", ["add", "add_batch"])
@pytest.mark.parametrize("large", [1798756325.37, -(2**24 + 1)])
@pytest.mark.parametrize("field", ["action", "extras"])
def test_a_time_or_a_count_is_rounded_only_if_float32_was_named(field, large, how):
    buffer, named = ReplayBuffer(10), ReplayBuffer(10, dtypes={field: "float32"})
    for each in buffer, named:
        for value in np.float32(0), 2.0**40, -np.inf, np.nan:
            add_one(each, field, value, how)
    with refused(buffer, ValueError, f"{field} .*name float32 to have values rounded"):
        add_one(buffer, field, large, how)
    add_one(named, field, large, how)
    assert getattr(named.get(4), field) == np.float32(large)


@pytest.mark.parametrize("how", ["add", "add_batch"])
@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"obs": np.zeros((4, 5), np.uint8)}, ValueError, r"obs .*4, 5\).*4, 6\)"),
        ({"next_obs": np.zeros(24, np.uint8)}, ValueError, "next_obs .*shape"),
        ({"obs": np.uint8(0)}, ValueError, "obs .*shape"),
        ({"obs": {"image": STEP["obs"]}}, TypeError, "obs"),
        ({"obs": np.full((4, 6), "a")}, TypeError, "obs"),
        ({"obs": np.full((4, 6), None)}, TypeError, "obs"),
        ({"action": [1, 2]}, ValueError, "action .*shape"),
        ({"action": None}, TypeError, "action"),
        ({"reward": [1, 2]}, ValueError, "reward .*shape"),
        ({"reward": "1"}, TypeError, "reward"),
        ({"terminated": 2}, ValueError, "terminated"),
        ({"terminated": [True, False]}, ValueError, "terminated"),
        ({"truncated": {"lives": 3}}, TypeError, "truncated"),
        ({"extras": None}, (TypeError, ValueError), "extras"),
        ({"extras": {"value": 0.0}}, ValueError, "extras.*count"),
        ({"extras": STEP["extras"] | {"more": 0}}, ValueError, "extras.*more"),
        ({"extras": {"value": 0.0, "count": 128}}, ValueError, r"extras\['count'\]"),
    ],
    ids=lambda value: "".join(value) if isinstance(value, dict) else "",
)
def test_a_step_that_differs_from_the_first_is_refused(change, error, message, how):
    buffer = started()
    with refused(buffer, error, message):
        step = STEP | change
        buffer.add(**step) if how == "add" else buffer.add_batch(**stacked([step] * 2))
    assert buffer.add(**STEP) == 1


def test_extras_cannot_appear_later():
    buffer = started(extras=None)
    with refused(buffer, (TypeError, ValueError), "extras"):
        buffer.add(**STEP)


@pytest.mark.parametrize(
    "fault", [{"next_obs": np.zeros(3)}, {"terminated": "no"}, {"stream": -1}, {"reward": None}]
)
def test_a_refused_first_add_fixes_nothing(fault):
    buffer = ReplayBuffer(10)
    with refused(buffer, (TypeError, ValueError), next(iter(fault))):
        buffer.add(**STEP | fault)
    assert buffer.add(1.5, [2], 0, 2.5, False) == 0
    assert_batch(everything(buffer), {"obs": [1.5], "action": [[2]]})


def test_what_a_masked_row_holds_is_never_looked_at():
    buffer = ReplayBuffer(10, dtypes={"obs": "uint8"})
    buffer.add_batch([1, 1000], [0, 0], [0, 0], [2, -5], [False, False], mask=[True, False])
    assert everything(buffer).next_obs.tolist() == [2]


def test_a_long_return_is_rounded_only_once():
    rewards = np.random.default_rng(0).standard_normal(3000).astype(np.float32)
    buffer = ReplayBuffer(3000, n_step=10**9, gamma=0.999)
    add_episode(buffer, range(3001), rewards)
    batch = buffer.get(0)
    assert batch.reward == pytest.approx(rewards @ 0.999 ** np.arange(3000), rel=1e-7)
    assert batch.discount == pytest.approx(0.999**3000, rel=1e-7)


def test_steps_with_no_action():
    buffer = started(action=None)
    assert buffer.sample(2).action is None
    with refused(buffer, ValueError, "action"):
        buffer.add(**STEP)


def test_clear_keeps_the_types_and_ids_go_on():
    buffer = started()
    buffer.clear()
    assert (len(buffer), buffer.ids) == (0, range(1, 1))
    with refused(buffer, ValueError, "obs"):
        buffer.add(**STEP | {"obs": np.zeros(3, np.uint8)})
    assert buffer.add(**STEP) == 1
