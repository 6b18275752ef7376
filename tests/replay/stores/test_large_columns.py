"""Large actions and extras, which a dataset leaves in its file and subsets share."""

import pickle

import numpy as np
import pytest

from fastframes import Dataset, ReplayBuffer
from tests.replay.checks import assert_batch, everything
from tests.support import MIB, assert_same, noise, resident_bytes


def filled(steps=60, sizes=(300, 70_001, 600_000), order=1):
    """The largest values span several blocks of a file, and the others cross a border at times."""
    rng, buffer = np.random.default_rng(0), ReplayBuffer(steps)
    for first in range(0, steps, 20):
        extras = {str(size): noise(rng, (20, size)) for size in sizes} | {"small": np.arange(20)}
        obs, action = np.arange(first, first + 21), noise(rng, (20, 64), "float32")
        buffer.add_episode(obs, action, np.ones(20), True, extras=dict([*extras.items()][::order]))
    return buffer


def test_they_read_as_in_memory_wherever_they_go(tmp_path):
    buffer, path, again = filled(), tmp_path / "data", ReplayBuffer(60)
    buffer.save(path)
    dataset = Dataset.open(path)
    assert dataset.stats()["mapped_nbytes"] == 60 * (256 + 300 + 70_001 + 600_000)
    dataset.save(tmp_path / "copy")
    again.extend(dataset)
    for source in dataset, Dataset.open(tmp_path / "copy"), again:
        assert_batch(everything(source), everything(buffer))
    ids, options = np.arange(5, 45), {"offsets": {"action": range(3)}, "n_step": 2}
    expected = buffer.subset(ids).get(ids[::2], **options)
    for whole in dataset, buffer:
        subset = whole.subset(whole.ids[1:]).subset(ids)
        for source in subset, pickle.loads(pickle.dumps(subset)):
            assert_batch(source.get(ids[::2], **options), expected)
            assert_same(source.get(ids).extras, buffer.get(ids).extras)


def test_several_files_may_have_their_keys_in_another_order(tmp_path):
    for order in 1, -1:
        filled(20, (300, 999), order).save(tmp_path / str(order))
    dataset = Dataset.open([tmp_path / "1", tmp_path / "-1"])
    for source in dataset, dataset.subset(dataset.ids):
        assert_same(source.get(range(20, 40)).extras, everything(filled(20, (300, 999))).extras)


@pytest.mark.parametrize("change", ["byte", "garbage", "cut"])
def test_a_file_that_changes_under_them(tmp_path, change):
    buffer, path = filled(20), tmp_path / "data"
    buffer.save(path)
    dataset, content = Dataset.open(path), bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    garbage = np.random.default_rng(0).bytes(len(content))
    path.write_bytes({"byte": content, "garbage": garbage, "cut": b""}[change])
    for read in everything, lambda source: source.save(tmp_path / "copy"), ReplayBuffer(20).extend:
        with pytest.raises(ValueError, match=f"{path}' has been (changed|cut short)"):
            read(dataset)
    assert dataset.get(range(20), fields=[("extras", "small")]).extras["small"][-1] == 19


def test_a_subset_keeps_its_values_whatever_its_source_does():
    buffer = filled(40, (300,))
    subset, before = buffer.subset(buffer.ids), everything(buffer)
    buffer.update(buffer.ids, reward=5, extras={"300": np.zeros(300, np.uint8)})
    assert not everything(buffer).extras["300"].any()
    buffer.extend(filled(40, (300,)))
    del buffer
    assert_batch(everything(subset), before)


def test_opening_and_splitting_make_no_copy(tmp_path):
    buffer = filled(2000, (20_000,))
    buffer.save(tmp_path / "data")
    before = resident_bytes()
    parts = *buffer.split(0.5), *Dataset.open(tmp_path / "data").split(0.5)
    assert sum(map(len, parts)) == 4000
    assert resident_bytes() - before < 10 * MIB < buffer.nbytes / 3
