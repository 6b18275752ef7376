"""`Batch` as a container, and as a JAX pytree."""

import pickle
import sys

import numpy as np
import pytest

from fastframes import Batch, ReplayBuffer
from fastframes._support.arguments import id_array
from tests.replay import make_data
from tests.replay.checks import assert_batch
from tests.support import assert_same, in_subprocess, python

OFFSETS = {"action": [0, 1], ("obs", "state", 0): [-1, 0]}


def filled(dtype="uint8"):
    buffer, steps = ReplayBuffer(20, seed=0), np.arange(11)
    images = (steps[:, None, None] + np.eye(3)).astype(dtype)
    obs, next_obs = ({"image": images[s], "state": (steps[s],)} for s in (slice(10), slice(1, 11)))
    buffer.add_batch(obs, steps[:10], steps[:10], next_obs, False, streams=0)
    return buffer


@pytest.mark.parametrize("rows", [3, slice(2, 9, 3), [7, 0, 7], np.arange(10) % 2 == 0, slice(0)])
def test_rows_are_those_of_every_array(rows):
    buffer = filled()
    batch, expected = buffer.get(range(10), offsets=OFFSETS), np.arange(10)[rows]
    for picked in batch[rows], batch.to_torch()[rows]:
        assert picked
        assert_batch(picked, buffer.get(expected, offsets=OFFSETS))
        assert_same(picked.padded, buffer.get(expected, offsets=OFFSETS).padded)


def test_len_counts_the_first_axis():
    buffer = filled()
    sequences = buffer.sample_sequences(3, 4)
    assert (len(sequences), len(sequences[0]), len(sequences[:, 1:])) == (3, 4, 3)
    assert (len(buffer.sample(5, fields=[])), len(buffer.get([]))) == (5, 0)
    assert_same(sequences[:, 1].reward, sequences.reward[:, 1])


def test_what_is_not_a_row_is_refused():
    batch = filled().sample(2)
    with pytest.raises(TypeError, match="fields are attributes"):
        batch["obs"]
    with pytest.raises(IndexError, match="share only their first 1 axes"):
        batch[:, 0]
    with pytest.raises(TypeError, match="single transition"):
        len(batch[0])
    with pytest.raises(TypeError, match="not iterable"):
        _obs, _action = batch


def test_concat_joins_arrays_and_tensors_whatever_the_order_of_keys():
    buffer = filled()
    parts = [buffer.get(ids, offsets=OFFSETS) for ids in ([1, 2], [], [9])]
    parts[2].obs = dict(reversed(parts[2].obs.items()))
    expected = buffer.get([1, 2, 9], offsets=OFFSETS)
    for joined in Batch.concat(parts), Batch.concat(part.to_torch() for part in parts):
        assert_batch(joined, expected)
        assert_same(joined.padded, expected.padded)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: filled("float32").sample(2), r"uint8\[rows, 3, 3\] in batch 0, but .*float32"),
        (lambda: filled().sample(2, fields=["obs"]), "action .* but missing in batch 1"),
        (lambda: filled().sample(2).to_torch(), "a tensor on cpu"),
        (lambda: filled().sample_sequences(2, 2), r"\[rows, 2, 3, 3\] in batch 1"),
    ],
)
def test_concat_refuses_batches_that_differ(other, message):
    with pytest.raises(ValueError, match=message):
        Batch.concat([filled().sample(2), other()])


def test_a_batch_that_the_first_release_pickled_opens():
    batch = pickle.loads((make_data.FOLDER / "batch-v1.pickle").read_bytes())
    assert (batch[1:].obs.tolist(), batch.padded) == ([2], None)


def use_jax_after_sampling():
    batch = filled().get([0, 9], offsets=OFFSETS)
    assert "jax" not in sys.modules
    import jax

    doubled = jax.jit(lambda given: jax.tree.map(lambda x: x + x, given))(batch)
    assert isinstance(doubled, Batch)
    assert isinstance(doubled.obs["image"], jax.Array)
    assert doubled.action.tolist() == [[0, 2], [18, 18]]
    assert doubled.padded["action"].tolist() == [[False, False], [False, True]]
    assert jax.vmap(lambda row: row.reward + row.action[1])(batch).tolist() == [1, 18]
    assert isinstance(Batch.concat([doubled, doubled[:1]]).reward, jax.Array)
    assert isinstance(doubled.ids, jax.Array)
    for ids in [2**31, -1], [2**62 + 2**31 + 5, 7]:
        batch.ids = np.array(ids)
        keep_wide_ids_whole(jax, batch, ids)


def keep_wide_ids_whole(jax, batch, ids):
    through = jax.jit(lambda given: given)(batch)
    for result in (
        through,
        jax.device_put(batch),
        jax.vmap(lambda row: row)(batch),
        jax.tree.map(jax.numpy.asarray, batch),
        jax.jit(lambda given: given[::-1])(through)[::-1],
        Batch.concat([through[:1], through[1:]]),
    ):
        assert (len(result), result.ids.tolist(), list(result.ids)) == (2, ids, ids)
        assert (result.ids == through.ids).all()
    assert_same(jax.device_get(through).ids, batch.ids)
    assert_same(id_array(jax.jit(lambda given: given.ids)(batch)), batch.ids)
    assert int(jax.jit(lambda row: row)(batch[0]).ids.tolist()) == ids[0]
    with pytest.raises(ValueError, match="need 64 bits"):
        jax.numpy.asarray(through.ids)
    with jax.enable_x64():
        assert isinstance(jax.device_put(batch).ids, jax.Array)
        assert jax.device_put(batch).ids.tolist() == ids


@pytest.mark.long
def test_it_is_a_pytree_whichever_is_imported_first():
    in_subprocess(use_jax_after_sampling)
    source = "import jax, fastframes; b = fastframes.ReplayBuffer(1); b.add(1, 2, 3, 4, False)\n"
    assert python("-c", source + "print(len(jax.tree.leaves(b.sample(1))))") == "9\n"
