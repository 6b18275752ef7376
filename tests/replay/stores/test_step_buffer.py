"""`StepBuffer`."""

import pickle

import ml_dtypes
import numpy as np
import pytest

from fastframes import Dataset, ReplayBuffer, StepBuffer
from tests.replay.counting import observations
from tests.replay.model import each, stacked
from tests.support import assert_same


def step_at(count):
    """Episodes have 7 steps, the final observation included."""
    return {
        "image": observations(count)[0],
        "count": np.int64(count),
        "is_first": np.bool_(count % 7 == 0),
        "views": {"depth": np.full((16, 16), count, np.uint16), "angle": np.float32(count)},
        "latent": np.zeros((32, 32), np.float32),
        "task": f"task {count // 7}",
    }


def rows_at(counts):
    rows = stacked([step_at(count) for count in counts])
    return rows | {"task": rows["task"].tolist()}


def filled(capacity=200, **options):
    buffer = StepBuffer(capacity, seed=0, **options)
    for time in range(0, 80, 4):
        buffer.add(step_at(time))
        buffer.add_batch(rows_at([time + 1, 1000 + time]))
        counts = [time + 2, 1001 + time, 55555, time + 3, 1002 + time, 1003 + time]
        ids = buffer.add_batch(rows_at(counts), streams=[0, 1, 0, 0, 1, 1], mask=[1, 1, 0, 1, 1, 1])
        assert ids[2] == -1
    return buffer


def assert_true(batch):
    counts = np.asarray(batch["count"])
    assert (np.diff(counts) == 1).all()
    truth = rows_at(counts.ravel().tolist())
    assert batch["task"].ravel().tolist() == truth.pop("task")
    for key in truth:
        assert_same(batch[key], each(lambda x: x.reshape(*counts.shape, *x.shape[1:]), truth[key]))


@pytest.mark.parametrize("capacity", [50, 200])
def test_sequences_cross_episodes_and_have_every_step(capacity):
    buffer = filled(capacity)
    batch = buffer.sample(40, 20)
    assert list(batch) == [*step_at(0), "ids"]
    assert_true(batch)
    assert_true(next(buffer.batches(3, 9, device="cpu")))
    counts = np.concatenate([b["count"] for b in buffer.batches(16, 1, epochs=1, keys=["count"])])
    assert len(set(counts.ravel())) == len(buffer) == min(capacity, 160)


def test_each_image_is_stored_once(atari_frames):
    frames, buffer, plain = atari_frames("Pong"), StepBuffer(999), ReplayBuffer(999)
    for time, frame in enumerate(frames):
        buffer.add({"image": frame, "is_first": time % 50 == 0})
    plain.add_episode(frames, None, np.zeros(400), False)
    assert buffer.nbytes < 1.2 * plain.nbytes + 3 * frames[0].nbytes
    assert_same(buffer.sample(1, 401)["image"][0], frames)


def test_keys_are_all_that_is_read():
    batch = filled().sample(2, 3, keys=["views", "is_first"])
    assert list(batch) == ["is_first", "views", "ids"]
    assert batch["views"]["depth"].shape == (2, 3, 16, 16)


def test_latents_are_written_back():
    buffer = filled(dtypes={"latent": "bfloat16"})
    ids = buffer.sample(1, 80)["ids"]
    latents = np.random.default_rng(0).random((1, 80, 32, 32), np.float32)
    buffer.update(ids, {"latent": latents, "views": {"angle": -1}})
    batch = next(b for b in buffer.batches(1, 80, epochs=1) if b["ids"][0, 0] == ids[0, 0])
    assert_same(batch["latent"], latents.astype(ml_dtypes.bfloat16))
    assert set(batch["views"]["angle"].ravel()) == {-1}


def test_the_codec_none_makes_an_image_an_ordinary_key():
    buffer = filled(codec={"image": "none", "latent": "lz4"})
    buffer.update(range(160), {"image": np.ones((64, 64), np.uint8)})
    assert (buffer.sample(2, 2)["image"] == 1).all()
    with pytest.raises(ValueError, match=r"step\['latent'\] is compressed as an image"):
        buffer.update(0, {"latent": np.ones((32, 32))})


def test_steps_without_an_image():
    buffer = StepBuffer(9)
    buffer.add_batch({"is_first": [True, False, True], "x": [1, 2, 3]}, streams=0)
    assert each(np.ndarray.tolist, buffer.sample(1, 3)) == {
        "is_first": [[1, 0, 1]],
        "x": [[1, 2, 3]],
        "ids": [[0, 1, 2]],
    }


def test_a_saved_one_goes_on(tmp_path):
    buffer = filled(100)
    buffer.save(tmp_path / "steps")
    buffers = buffer, StepBuffer.load(tmp_path / "steps"), pickle.loads(pickle.dumps(buffer))
    for time in range(80, 100):
        for each_buffer in buffers:
            each_buffer.add_batch(rows_at([time, 1000 + time]))
    batches = [each_buffer.sample(9, 45) for each_buffer in buffers]
    assert_true(batches[1])
    assert batches[0]["ids"].tolist() == batches[1]["ids"].tolist() == batches[2]["ids"].tolist()
    assert buffers[0].nbytes == buffers[1].nbytes
    other = ReplayBuffer(1)
    other.add(0, 0, 0, 0, True)
    other.save(tmp_path / "other")
    with pytest.raises(ValueError, match="holds a ReplayBuffer, and not a StepBuffer"):
        StepBuffer.load(tmp_path / "other")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"image": np.zeros((9, 64), np.uint8)}, r"^step\['image'\] has shape"),
        ({"latent": np.zeros(3)}, r"^step\['latent'\] has shape"),
        ({"count": 0.5}, r"^step\['count'\] has the float64 value 0.5"),
        ({"more": 1}, r"the keys \['more'\] are unknown"),
        ({"is_first": np.ones(4, bool)}, "Use add_batch"),
        ({"views": {"angle": 1}}, r"step\['views'\]"),
    ],
)
def test_a_bad_step_changes_nothing(change, message):
    buffer = filled()
    with pytest.raises(ValueError, match=message):
        buffer.add(step_at(80) | change)
    buffer.add(step_at(80))
    assert_true(buffer.sample(1, 81))


def test_other_refusals():
    with pytest.raises(ValueError, match='must have the key "is_first"'):
        StepBuffer(9).add({"image": 1})
    with pytest.raises(ValueError, match=r"dtypes names step\['deter'\], which is not given"):
        StepBuffer(9, dtypes={"deter": "float16"}).add(step_at(0))
    with pytest.raises(ValueError, match="empty"):
        StepBuffer(9).sample(1, 1)
    with pytest.raises(ValueError, match="length is 81, but no stream"):
        filled().sample(1, 81)
    with pytest.raises(KeyError, match="keys has 'obs'"):
        filled().sample(1, 1, keys=["obs"])


@pytest.mark.parametrize("before", [0, 1, 5])
def test_a_run_without_streams(before):
    buffer = StepBuffer(99)
    for count in range(before):
        buffer.add(step_at(count))
    for each_buffer in buffer, pickle.loads(pickle.dumps(buffer)):
        with pytest.raises(ValueError, match="Pass streams=0"):
            each_buffer.add_batch(rows_at(range(before, before + 4)))
        assert len(each_buffer) == before


def test_two_environments_in_one_stream():
    buffer = StepBuffer(99)
    with pytest.raises(ValueError, match="its own stream="):
        buffer.add_batch(rows_at([0, 700, 1, 701]), streams=0)
    buffer.add(step_at(0))
    with pytest.raises(ValueError, match="its own stream="):
        buffer.add(step_at(700))
    assert buffer.add(step_at(700), stream=1) == 1


def test_wrong_keys_and_the_wrong_class(tmp_path):
    buffer = StepBuffer(99)
    buffer.add(step_at(0))
    with pytest.raises(ValueError, match=r"lacks the keys \['count'\]"):
        buffer.add({key: value for key, value in step_at(1).items() if key != "count"})
    with pytest.raises(ValueError, match=r"the keys \['latnt'\] are unknown"):
        buffer.update(0, {"latnt": 1})
    buffer.save(tmp_path / "steps")
    for load in ReplayBuffer.load, Dataset.open:
        with pytest.raises(ValueError, match=r"open it with StepBuffer\.load"):
            load(tmp_path / "steps")


def test_right_starts_are_taken():
    apart = StepBuffer(99)
    for stream in 0, 1:
        apart.add(step_at(0), stream=stream)
    vector, run = StepBuffer(99), StepBuffer(99)
    vector.add_batch(rows_at([0, 7]))
    vector.add_batch(rows_at([14, 8]), mask=[0, 1])
    run.add_batch(rows_at(range(10)), streams=0)
    assert (len(apart), len(vector), len(run)) == (2, 3, 10)
