"""`Dataset`: files on disk, episodes, subsets and PyTorch's DataLoader."""

import itertools
import pickle
import struct

import numpy as np
import pytest

from fastframes import Batch, Dataset, PrioritizedReplayBuffer, ReplayBuffer
from tests.replay import make_data
from tests.replay.checks import assert_batch, everything, fields_of, refused, repeating
from tests.replay.counting import add_counting, assert_intact
from tests.support import assert_same, in_subprocess


def interleaved(cls=ReplayBuffer, capacity=300, first=0, **options):
    """Three streams with episodes of 50, whose oldest steps have left."""
    buffer = cls(capacity, **options)
    for step in range(first, first + 120, 4):
        for stream in range(3):
            add_counting(buffer, 1000 * stream + step, 4, stream)
    return buffer


@pytest.fixture
def path(tmp_path):
    interleaved().save(tmp_path / "data.ffrb")
    return tmp_path / "data.ffrb"


def but_ids(batch):
    return {name: value for name, value in fields_of(batch).items() if name != "ids"}


@pytest.mark.parametrize("codec", ["delta", "lz4", "none"])
def test_it_reads_as_the_saved_buffer_does(either_class, codec, tmp_path):
    interleaved(either_class, codec=codec, n_step=3).save(tmp_path / "data")
    dataset, buffer = Dataset.open(tmp_path / "data", seed=1), interleaved(n_step=3, seed=1)
    assert (dataset.ids, len(dataset)) == (buffer.ids, 300)
    assert_batch(
        dataset.sample(9, offsets={"obs": [-1, 0]}), buffer.sample(9, offsets={"obs": [-1, 0]})
    )
    assert_batch(
        dataset.sample_sequences(3, 60, boundary="cross"),
        buffer.sample_sequences(3, 60, boundary="cross"),
    )
    assert_batch(next(dataset.batches(200)), buffer.sample(200))
    assert_batch(everything(dataset), everything(buffer))
    stats = dataset.stats()
    assert stats["mapped_nbytes"] == stats["bytes"]["frames"]
    assert stats["fields"] == interleaved(codec=codec).stats()["fields"]
    assert not hasattr(dataset, "add")


def test_real_frames_in_any_order_of_first_use(atari_frames, video_frames, tmp_path):
    for frames in atari_frames("BeamRider"), video_frames, video_frames[:40] / np.float32(255):
        buffer, steps = ReplayBuffer(1000), len(frames) - 1
        buffer.add_episode(frames, None, np.zeros(steps), False)
        buffer.save(tmp_path / "data")
        dataset = Dataset.open(tmp_path / "data")
        for id in np.random.default_rng(0).permutation(steps):
            assert_batch(dataset.get(id), {"obs": frames[id], "next_obs": frames[id + 1]})


@pytest.mark.parametrize("name", ["buffer-v1", "buffer-v2", "buffer-v3", "buffer-v4", "camera-v3"])
def test_files_of_every_version_open(name):
    kept = make_data.FOLDER / f"{name}.ffrb"
    assert_batch(everything(Dataset.open(kept)), everything(ReplayBuffer.load(kept)))


def test_the_kept_dataset_and_its_pickle_open():
    mapped, truth = Dataset.open(make_data.DATASET_FILE), make_data.with_episode()
    assert mapped.stats()["mapped_nbytes"] >= 35 * 256
    for each in mapped, pickle.loads(make_data.DATASET_PICKLE.read_bytes()):
        batch = each.get([3, 4, 9])
        expected = truth.get([3, 4, 9])
        assert_batch(
            batch, {"obs": expected.obs, "next_obs": expected.next_obs, "action": [3, 4, 9]}
        )
        assert batch.extras["task"].tolist() == ["grüße"] * 3


def test_several_files_keep_their_episodes_apart(tmp_path):
    """The second goes on exactly where the first stops, in streams of the same names."""
    buffers = interleaved(), ReplayBuffer(5), interleaved(PrioritizedReplayBuffer, 999, 120)
    for number, buffer in enumerate(buffers):
        buffer.save(tmp_path / f"{number}.ffrb")
    dataset = Dataset.open(sorted(tmp_path.glob("*.ffrb")), n_step=4)
    expected = Batch.concat(buffer.get(buffer.ids, n_step=4) for buffer in buffers[::2])
    dataset.save(tmp_path / "all")
    for each in dataset, Dataset.open(tmp_path / "all"), pickle.loads(pickle.dumps(dataset)):
        assert each.ids == range(660)
        assert_batch(each.get(each.ids), but_ids(expected))
    other = ReplayBuffer(1)
    other.add(0, 0, 0, 0, True)
    other.save(tmp_path / "other")
    with pytest.raises(ValueError, match=r"the file '.*other', unlike .* has obs int64"):
        Dataset.open([tmp_path / "all", tmp_path / "other"])
    with pytest.raises(ValueError, match="list of paths is empty"):
        Dataset.open(tmp_path.glob("*.nothing"))


class TestDamage:
    def test_it_names_the_file_and_spares_other_rows(self, path):
        content, truth = path.read_bytes(), interleaved()
        frames_end = struct.unpack_from("<Q", content, 24)[0]
        for place in range(32, frames_end, frames_end // 23):
            damaged = bytearray(content)
            damaged[place] ^= 1
            path.write_bytes(damaged)
            dataset, errors = Dataset.open(path), 0
            for id in dataset.ids[::7]:
                try:
                    assert_batch(dataset.get(id), truth.get(id))
                except ValueError as error:
                    assert f"{path}' is damaged" in str(error)
                    errors += 1
            assert errors < 15
            with pytest.raises(ValueError, match=f"{path}' is damaged"):
                dataset.save(path.with_suffix(".copy"))
            with pytest.raises(ValueError, match=f"{path}' is damaged"):
                ReplayBuffer.load(path)
        with pytest.raises(ValueError, match=f"{path}' is damaged"):
            list(dataset.batches(64, epochs=1))
        with refused(truth, ValueError, f"{path}' is damaged"):
            truth.extend(dataset)

    def test_a_file_that_is_cut_anywhere_does_not_open(self, path):
        content = path.read_bytes()
        for length in *range(40), *range(40, len(content), 997), len(content) - 1:
            path.write_bytes(content[:length])
            with pytest.raises(ValueError, match="cut short"):
                Dataset.open(path)

    def test_a_file_that_is_replaced_or_deleted_reads_on(self, path):
        dataset = Dataset.open(path)
        dataset.subset(dataset.ids[:9]).save(path)
        assert_intact(dataset.sample(64))
        with pytest.raises(ValueError, match="has changed since this dataset was opened"):
            pickle.loads(pickle.dumps(dataset))
        path.unlink()
        assert_intact(everything(dataset))


class TestEpisodes:
    def test_add_episode_with_and_without_the_last_observation(self, either_class):
        buffer = either_class(99, n_step=9, gamma=0.5)
        buffer.add({"x": 0}, 0, 0, {"x": 1}, False, extras=0)
        whole = buffer.add_episode({"x": [1, 2, 3]}, [7, 8], [1, 1], True, extras=[5, 6])
        short = buffer.add_episode({"x": [3, 4]}, [7, 8], [1, 1], [False, False], extras=[5, 6])
        buffer.add({"x": 1}, 0, 0, {"x": 2}, False, extras=0)
        assert [ids.tolist() for ids in buffer.episodes()] == [[0, 5], [1, 2], [3, 4]]
        first, second = (
            buffer.episode(whole[1]),
            buffer.episode(short[0], fields=["next_obs", "truncated"]),
        )
        assert (first.next_obs["x"].tolist(), first.terminated.tolist()) == ([2, 3], [0, 1])
        assert (first.reward.tolist(), first.truncated.any()) == ([1, 1], False)
        assert (second.next_obs["x"].tolist(), second.truncated.tolist()) == ([4, 4], [0, 1])

    @pytest.mark.parametrize(
        ("change", "message"),
        [
            ({"obs": {"x": [1], "y": [1]}}, r"obs\['x'\] has 1 rows, but .* 2 rewards has 3"),
            ({"obs": {"x": [1, 2], "y": [1, 2, 3]}}, "must have as many rows each"),
            ({"action": [1, 2, 3]}, "action has 3"),
            ({"reward": (0, 0), "action": (0, 0)}, "action is a tuple, which would be read"),
            ({"extras": 3}, "extras has shape \\(\\), but must have a row for each step"),
            ({"reward": 0}, "a value for each step"),
            ({"reward": []}, "at least one step"),
            ({"terminated": [True, True]}, "true at step 0"),
        ],
    )
    def test_add_episode_refuses(self, change, message):
        buffer, obs = ReplayBuffer(9), {"x": [1, 2, 3], "y": [1, 2, 3]}
        episode = {"obs": obs, "action": [0, 0], "reward": [0, 0], "terminated": False}
        with refused(buffer, ValueError, message):
            buffer.add_episode(**episode | change)


@pytest.fixture(params=["buffer", "file"])
def source(request, path):
    return interleaved(PrioritizedReplayBuffer) if request.param == "buffer" else Dataset.open(path)


class TestSubsets:
    def test_nothing_leaves_it(self, source, tmp_path):
        ids = np.sort(np.random.default_rng(0).choice(source.ids, 220, replace=False))
        subset, truth = source.subset(np.concatenate([ids[::-1], ids[:5]])), source.get(ids)
        if isinstance(source, ReplayBuffer):
            source.update(ids, reward=99)
            add_counting(source, 5000, 400)
        held = set(truth.action.tolist())

        def reach(count, most):
            ends = count % 50 == 49 or count + 1 not in held
            return 1 if most == 1 or ends else 1 + reach(count + 1, most - 1)

        subset.save(tmp_path / "subset")
        extended = ReplayBuffer(999)
        extended.extend(subset)
        kept = subset, pickle.loads(pickle.dumps(subset)), subset.subset(ids)
        for each in *kept, Dataset.open(tmp_path / "subset"), extended:
            assert_batch(everything(each), but_ids(truth))
            discounts = each.get(each.ids, n_step=5, gamma=0.5).discount[~truth.terminated]
            for count, discount in zip(
                truth.action[~truth.terminated].tolist(), discounts, strict=True
            ):
                assert discount in (0.5 ** reach(count, 5), 0)
        for each in kept:
            assert_same(each.ids, ids)
            assert_same(np.sort(np.concatenate(each.episodes())), ids)
            for batch in each.sample(50), next(each.batches(50)), next(each.batches(5, length=3)):
                assert_same(each.get(batch.ids).action, batch.action)
            padded = each.sample_sequences(9, 30, boundary="pad")
            assert set(padded.ids[~padded.mask]) == {-1}
            crossing = each.sample_sequences(9, 30, boundary="cross")
            assert ((np.diff(crossing.action) == 1) | crossing.is_first[:, 1:]).all()

    def test_ids_that_it_lacks_are_refused(self, source):
        with pytest.raises(KeyError, match="id 0 is not in"):
            source.subset([0, 100])
        for subset in source.subset([100, 102]), source.subset([]):
            for id in 99, 101, [[103]]:
                with pytest.raises(KeyError, match="is not in this subset"):
                    subset.get(id)

    @pytest.mark.parametrize(("fraction", "count"), [(0.7, 6), (0.01, 1), (0.99, 8), (1, 9)])
    def test_split_deals_out_whole_episodes(self, source, fraction, count):
        first, second = source.split(fraction, seed=3)
        episodes = [[ids.tolist() for ids in each.episodes()] for each in (first, second, source)]
        assert (len(episodes[0]), sorted(episodes[0] + episodes[1])) == (count, episodes[2])
        assert_same(source.split(fraction, seed=3)[0].ids, first.ids)

    def test_a_saved_one_has_room_to_grow(self, source, tmp_path):
        subset = source.subset(source.episodes()[:4])
        subset.save(tmp_path / "subset")
        buffer = ReplayBuffer.load(tmp_path / "subset")
        buffer.extend(subset)
        assert len(buffer) == 2 * len(subset) == 2 * sum(map(len, source.episodes()[:4]))

    def test_without_a_seed_every_process_splits_alike(self, path):
        sources = [Dataset.open(path, seed=seed) for seed in (None, None, 1, 2)]
        sources += [ReplayBuffer.load(path), interleaved(seed=5)]
        for source in sources:
            source.sample(3)
        parts = {tuple(source.split(0.5)[0].ids) for source in sources}
        assert parts == {tuple(sources[0].split(0.5, seed=0)[0].ids)}

    def test_a_split_and_an_episode_are_of_one_instant(self):
        buffer, steps = interleaved(), itertools.count(5000)
        with repeating(lambda: add_counting(buffer, next(steps), 1)):
            for _ in range(30):
                first, second = buffer.split(0.5)
                assert np.diff(np.union1d(first.ids, second.ids)).tolist() == [1] * 299
                assert_intact(second.sample(8))
                id = buffer.ids.start + 20
                try:
                    assert id in buffer.episode(id).ids
                except KeyError:
                    assert id not in buffer.ids

    def test_one_episode_cannot_be_split(self, source):
        with pytest.raises(ValueError, match="needs two episodes or more, but there are 1"):
            source.subset(source.episodes()[0]).split(0.5)


def test_it_pickles_as_its_paths_and_keeps_a_seed(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    seeded, unseeded = Dataset.open(path.name, seed=0, n_step=2), Dataset.open(path.name)
    seeded.sample(5)
    pickled = pickle.dumps((seeded, unseeded))
    monkeypatch.chdir("/")
    assert len(pickled) < 1000
    copies = pickle.loads(pickled)
    assert_batch(copies[0].sample(20), seeded.sample(20))
    assert copies[1].sample(20).ids.tolist() != unseeded.sample(20).ids.tolist()


def load_with_pytorch(path, method):
    import torch
    from torch.utils.data import ConcatDataset, DataLoader, DistributedSampler, default_collate

    whole = Dataset.open(path)
    subset, seen = whole.split(0.5, seed=0)[0], []
    for rank in range(2):
        sampler = DistributedSampler(subset, 2, rank)
        options = {"num_workers": rank, "multiprocessing_context": method if rank else None}
        for batch in DataLoader(subset, 16, sampler=sampler, **options):
            assert isinstance(batch.obs, torch.Tensor)
            assert_batch(batch, whole.get(batch.ids))
            seen += batch.ids.tolist()
    assert set(seen) == set(subset.ids)
    chunks = default_collate([whole.get(id, offsets={"action": [0, 1]}) for id in (70, 71)])
    assert chunks.padded["action"].shape == (2, 2)
    batch = next(iter(DataLoader(ConcatDataset([subset, whole]), 7, shuffle=True)))
    assert_batch(batch, whole.get(batch.ids))


@pytest.mark.long
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_it_is_a_dataset_for_pytorch(path, method):
    in_subprocess(load_with_pytorch, str(path), method)


def test_indexes_count_from_its_first_row(path):
    dataset = Dataset.open(path)
    assert (dataset[0].ids, dataset[-1].ids, sum(1 for _ in dataset)) == (60, 359, 300)
    with pytest.raises(IndexError, match="index 300 is outside a dataset of 300"):
        dataset[300]
