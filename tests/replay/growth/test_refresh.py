import os
import pickle
import shutil

import numpy as np
import pytest
from torch.utils.data import DataLoader

from fastframes import Dataset, DatasetWriter, Mix, ReplayBuffer
from tests.replay.checks import assert_batch, everything, through_pickle
from tests.replay.growth.episodes import length_of, numbers_in, record, steps_of, write


def test_a_folder_is_read_by_name_and_only_for_our_files(tmp_path):
    for number, name in enumerate(["actor2.ffrb", "actor10.ffrb", "b"]):
        write(tmp_path / name, [number])
    record(buffer := ReplayBuffer(length_of(3)), [9, 3])
    buffer.save(tmp_path / "c.ffrb")
    shutil.copy(tmp_path / "c.ffrb", tmp_path / "c.ffrb.bak")
    (tmp_path / "latest.ffrb").symlink_to("b")
    for name in "README.md", "._actor2.ffrb", ".DS_Store":
        (tmp_path / name).write_text("not ours")
    write(tmp_path / "within" / "a.ffrb", [4])
    dataset = Dataset.open(tmp_path)
    assert (numbers_in(dataset), dataset.ids[0]) == ([0, 1, 2, 3], 0)
    assert numbers_in(Dataset.open([tmp_path / "within", tmp_path / "b"])) == [4, 2]
    assert dataset.refresh().size == 0


def test_a_folder_of_other_things_is_refused(tmp_path):
    (tmp_path / "video.mp4").touch()
    with pytest.raises(ValueError, match=r"no fastframes file, but only such as 'video\.mp4'"):
        Dataset.open(tmp_path)
    (tmp_path / "a.ffrb").write_text("It has lost its start.")
    with pytest.raises(ValueError, match=r"a\.ffrb"):
        Dataset.open(tmp_path)


def test_ids_follow_the_refreshes_and_a_pickle_keeps_them(tmp_path):
    dataset = Dataset.open(tmp_path, seed=3, n_step=2)
    assert (len(dataset), dataset.metadata, dataset.episodes()) == (0, {}, [])
    copies = [through_pickle(dataset)]
    for name, number in zip("bbabca", range(6), strict=True):
        write(tmp_path / name, [number])
        end = len(dataset)
        assert dataset.refresh().tolist() == list(range(end, end + length_of(number)))
        assert numbers_in(dataset) == list(range(number + 1))
    part, pickled = dataset.subset(dataset.episodes()[2:4]), pickle.dumps(dataset)
    write(tmp_path / "a", [6])
    same = pickle.loads(pickled)
    assert_batch(same.sample(32), dataset.sample(32))
    assert (same.n_step, numbers_in(through_pickle(part))) == (2, [2, 3])
    same.refresh()
    assert numbers_in(same) == list(range(7))
    copies[0].refresh()
    assert numbers_in(copies[0]) == [2, 5, 6, 0, 1, 3, 4]
    assert_batch(copies[0].sample(9), Dataset.open(tmp_path, seed=3, n_step=2).sample(9))
    with pytest.raises(ValueError, match=r"a subset .* cannot grow"):
        part.refresh()


def test_flushed_episodes_of_two_files_do_not_mingle(tmp_path):
    writers, dataset = [DatasetWriter(tmp_path / name) for name in "ab"], Dataset.open(tmp_path)
    for steps in zip(steps_of(1), steps_of(6), strict=True):
        for writer, step in zip(writers, steps, strict=True):
            writer.add(**step)
            writer.flush()
        assert len(dataset.refresh()) == 2
    assert numbers_in(dataset) == [1, 6]


def test_mixes_iterators_and_workers_see_what_is_new(tmp_path):
    record(play := ReplayBuffer(100), [0])
    dataset = Dataset.open(tmp_path)
    mix = Mix([play, dataset], seed=0)
    assert set(mix.sample(64).action) == {0}
    write(tmp_path / "a", [1])
    dataset.refresh()
    endless, epochs = dataset.batches(64, prefetch=0), dataset.batches(99, epochs=2, prefetch=0)
    assert set(next(endless).action) == set(next(epochs).action) == {1}
    write(tmp_path / "a", [2])
    dataset.refresh()
    assert set(mix.sample(256).action) == {0, 1, 2}
    assert set(next(endless).action) == set(next(epochs).action) == {1, 2}
    write(tmp_path / "a", [3])
    loader = DataLoader(dataset, 99, num_workers=1, multiprocessing_context="fork")
    assert np.array_equal(next(iter(loader)).obs, everything(dataset).obs)


def test_files_may_be_renamed_or_deleted(tmp_path):
    write(tmp_path / "a", [0])
    write(tmp_path / "b", [1])
    dataset = Dataset.open(tmp_path)
    os.rename(tmp_path / "a", tmp_path / "c")
    os.remove(tmp_path / "b")
    write(tmp_path / "c", [2])
    dataset.refresh()
    assert numbers_in(dataset) == [0, 1, 2]


@pytest.mark.parametrize("change", ["replaced", "written over", "cut"])
def test_a_file_that_became_another_is_refused(tmp_path, change):
    sizes = write(path := tmp_path / "a", [0, 1], side=4)
    pickled = pickle.dumps(dataset := Dataset.open(path))
    if change == "replaced":
        dataset.save(tmp_path / "b")
        os.replace(tmp_path / "b", path)
    else:
        os.truncate(path, sizes[1])
    if change == "written over":
        write(path, [6, 2], side=4)
    with pytest.raises(ValueError, match="was replaced or cut short"):
        dataset.refresh()
    with pytest.raises(ValueError, match="has changed since"):
        pickle.loads(pickled)
    assert numbers_in(dataset) == [0, 1]


def test_one_bad_file_neither_hides_the_others_nor_their_new_ids(tmp_path):
    write(tmp_path / "m", [0])
    dataset = Dataset.open(tmp_path)
    write(tmp_path / "a", [1], side=8)
    write(tmp_path / "z", [2])
    with pytest.raises(ValueError, match=r"/a' has obs uint8\[8, 8\]"):
        dataset.refresh()
    assert numbers_in(dataset) == [0, 2]
    os.remove(tmp_path / "a")
    assert dataset.refresh().tolist() == dataset.episodes()[1].tolist()
