"""Text as a field."""

import pickle

import numpy as np
import pytest

from fastframes import Batch, Dataset, ReplayBuffer, TransitionWriter
from fastframes._replay.reading.compressed import BatchDecoder
from fastframes._replay.stores.shards import sample_compressed
from tests.replay.checks import everything, refused, repeating, through_file, through_pickle

TASKS = ["pick up the cup", "", "ouvre la fenêtre 🪟", 'a\0"b"\n\0', "\ud800", "pick up the cup"]


def filled(target):
    for step, task in enumerate(TASKS):
        obs, next_obs = ({"at": at, "task": task} for at in (step, step + 1))
        target.add(obs, f"action {step % 2}", 0, next_obs, False, extras={"words": [task, "x"]})
    return target


def assert_texts(batch):
    assert batch.obs["task"].dtype == object
    tasks = [TASKS[at] for at in batch.obs["at"].tolist()]
    assert batch.obs["task"].tolist() == batch.next_obs["task"].tolist() == tasks
    assert batch.extras["words"].tolist() == [[task, "x"] for task in tasks]
    assert batch.action.tolist() == [f"action {at % 2}" for at in batch.obs["at"].tolist()]


def test_it_comes_back_by_every_way(either_class, tmp_path):
    buffer, ingested, extended = filled(either_class(9)), ReplayBuffer(9), ReplayBuffer(99)
    ingested.ingest(through_pickle(filled(TransitionWriter())).flush())
    loaded = through_file(buffer, tmp_path / "data")
    extended.extend(dataset := Dataset.open([tmp_path / "data"] * 2))
    subset = pickle.loads(pickle.dumps(buffer.subset(range(1, 6))))
    for source in buffer, loaded, through_pickle(buffer), ingested, extended, dataset, subset:
        assert_texts(everything(source))
        assert_texts(source.sample(7, out=source.sample(7)))
        assert_texts(next(source.batches(4, device="cpu")))
        assert_texts(Batch.concat(row[None] for row in (everything(source)[2],) * 2))
    assert_texts(BatchDecoder().decode([sample_compressed(buffer, 20)])[0])
    assert buffer.stats()["fields"]["action"] == {"shape": (), "dtype": "text"}


def test_a_change_of_text_ends_an_episode_and_padding_is_empty():
    buffer = filled(ReplayBuffer(9, seed=0))
    assert len(buffer.episodes()) == 6
    assert set(buffer.sample_sequences(9, 2, boundary="pad").action[:, 1]) == {""}


def test_one_text_serves_a_whole_episode_and_is_stored_once(tmp_path):
    buffer, writer, task = ReplayBuffer(9999), TransitionWriter(), "fold the towel " * 1000
    for target in buffer, writer:
        obs = {"task": task, "at": np.arange(1001)}
        target.add_episode(obs, None, np.zeros(1000), True, extras={"task": task})
    buffer.save(tmp_path / "data")
    assert (tmp_path / "data").stat().st_size < 60_000 > len(writer.flush())
    buffer.update([3], extras={"task": "rest"})
    batch = buffer.get([2, 3])
    assert (batch.extras["task"].tolist(), batch.next_obs["task"][1]) == ([task, "rest"], task)


def test_a_packet_has_only_the_texts_of_its_steps():
    writer = TransitionWriter()
    writer.add(0, None, 0, 1, False, extras="first")
    writer.flush()
    writer.add(1, None, 0, 2, False, extras=np.array("second"))
    packet = writer.flush()
    assert b"second" in packet and b"first" not in packet


def test_texts_leave_with_their_rows_but_not_from_under_a_reader(tmp_path):
    buffer = ReplayBuffer(50)

    def add(steps):
        for step in steps:
            buffer.add(step, None, 0, step + 1, False, extras=f"step {step}")

    def check(batch):
        assert batch.extras.tolist() == [f"step {step}" for step in batch.obs]

    add(range(50))
    epoch, subset = buffer.batches(5, epochs=1, prefetch=0), buffer.subset(range(9))
    next(epoch)
    with repeating(lambda: check(buffer.sample(9))):
        add(range(50, 6000))
    for batch in *epoch, everything(subset), everything(through_file(buffer, tmp_path / "data")):
        check(batch)
    assert (tmp_path / "data").read_bytes().count(b"step ") == 50
    buffer.subset(buffer.ids[:3]).save(tmp_path / "data")
    assert (tmp_path / "data").read_bytes().count(b"step ") == 3


@pytest.mark.parametrize("value", [3, np.int64(3), b"bytes", None, np.arange(2)])
def test_text_and_numbers_do_not_mix(value):
    texts, numbers = ReplayBuffer(9), ReplayBuffer(9)
    texts.add(0, "up", 0, 1, False)
    numbers.add(0, 3, 0, 1, False)
    with pytest.raises(TypeError, match="action must be text, as at the first add"):
        texts.add(1, value, 0, 2, False)
    assert len(texts) == 1
    with refused(numbers, ValueError, r"action text\[\], but this buffer holds int64"):
        numbers.extend(texts)
