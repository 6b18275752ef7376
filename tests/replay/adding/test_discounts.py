"""An environment's own discount, and bfloat16."""

import ml_dtypes
import numpy as np
import pytest
import torch

from fastframes import Dataset, ReplayBuffer, TransitionWriter
from tests.replay.checks import everything, refused, through_file
from tests.support import assert_same, python


def by_every_way(fill, path, **options):
    buffer, writer, ingested, extended = (
        ReplayBuffer(9, **options),
        TransitionWriter(**options),
        ReplayBuffer(9, **options),
        ReplayBuffer(9),
    )
    fill(buffer)
    fill(writer)
    ingested.ingest(writer.flush())
    extended.extend(buffer)
    loaded = through_file(buffer, path)
    return buffer, ingested, extended, loaded, Dataset.open(path), buffer.subset(buffer.ids)


def test_it_enters_returns(tmp_path):
    def fill(target):
        target.add(0, None, 1, 1, False)
        target.add(1, None, 2, 2, False, discount=0.5)
        target.add_batch([2, 3], None, [4, 8], [3, 4], [0, 1], streams=0, discounts=[0.25, 0.5])

    for source in by_every_way(fill, tmp_path / "saved"):
        single, triple = (source.get(range(4), n_step=n, gamma=0.5) for n in (1, 3))
        assert single.discount.tolist() == [0.5, 0.25, 0.125, 0]
        assert triple.reward.tolist() == [1 + 1 + 0.5, 2 + 1 + 0.25, 4 + 1, 8]
        assert triple.discount.tolist() == [0.5 * 0.25 * 0.125, 0, 0, 0]


def test_it_stays_with_its_row_as_the_buffer_wraps():
    buffer, steps = ReplayBuffer(5000, gamma=1), np.arange(40_000)
    discounts = np.where(steps // 9000 % 2, steps % 5 / 4, 1)
    for rows in np.split(steps, 20):
        buffer.add_batch(rows, None, rows, rows + 1, False, streams=0, discounts=discounts[rows])
        assert everything(buffer).discount.tolist() == discounts[buffer.ids].tolist()
    for bad in -0.1, 1.5, np.nan:
        with refused(buffer, ValueError, "a discount must be from 0 to 1"):
            buffer.add(0, None, 0, 0, False, discount=bad)


EVERY_BFLOAT16 = np.arange(2**16, dtype=np.uint16)


@pytest.mark.parametrize("library", ["ml_dtypes", "torch"])
def test_bfloat16_comes_back_bit_for_bit(library, tmp_path):
    value = EVERY_BFLOAT16.view(ml_dtypes.bfloat16)
    if library == "torch":
        value = torch.from_numpy(EVERY_BFLOAT16).view(torch.bfloat16)

    def fill(target):
        target.add(value, value[16256], value[16256], value, True, extras={"state": value})

    for source in by_every_way(fill, tmp_path / "saved", dtypes={"action": "bfloat16"}):
        batch = source.get([0], out=source.get([0]))
        assert (batch.obs.dtype, batch.action, batch.reward) == (ml_dtypes.bfloat16, 1, 1)
        assert_same(batch.extras["state"].view(np.uint16)[0], EVERY_BFLOAT16)
        tensor = next(source.batches(1, device="cpu")).next_obs
        assert tensor.dtype == torch.bfloat16
        assert_same(tensor.view(torch.uint16)[0], EVERY_BFLOAT16)


def test_other_floats_round_to_bfloat16_only_if_it_was_named():
    values = np.random.default_rng(0).normal(0, 99, 5000).astype(np.float32)
    values[:4] = 257, 259, np.inf, np.nan
    named, found = ReplayBuffer(9, dtypes={"obs": torch.bfloat16}), ReplayBuffer(9)
    named.add(values, None, 0, values, True)
    assert_same(named.get(0).obs.view(np.uint16), values.astype(ml_dtypes.bfloat16).view(np.uint16))
    found.add(ml_dtypes.bfloat16(1), None, 0, 0.5, True)
    with refused(found, ValueError, "name bfloat16 in `dtypes`"):
        found.add(0.1, None, 0, 0.5, True)


@pytest.mark.long
def test_without_ml_dtypes_bfloat16_is_a_tensor():
    source = """
import sys, torch, fastframes
sys.modules["ml_dtypes"] = None
buffer, value = fastframes.ReplayBuffer(1), torch.tensor([1.5], dtype=torch.bfloat16)
buffer.add(value, None, 0, value, True)
print(repr(buffer.get(0).obs))
"""
    assert python("-c", source) == "tensor([1.5000], dtype=torch.bfloat16)\n"
