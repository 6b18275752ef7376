import functools
import gc
import os
import pickle
import shutil

import gymnasium
import numpy as np
import pytest

from fastframes import (
    Dataset,
    DatasetWriter,
    PrioritizedReplayBuffer,
    RecordTransitions,
    ReplayBuffer,
    StepBuffer,
    TransitionWriter,
)
from tests.replay import make_data
from tests.replay.checks import assert_batch, everything, repeating
from tests.replay.growth.episodes import length_of, numbers_in, record, steps_of, write
from tests.replay.model import stacked
from tests.replay.sources import EVENTS, Field, Source
from tests.support import assert_same, noise, python

FIELDS = {
    "stack": Field(),
    "scalar": Field(None),
    "camera": Field("H,W,k*C", 1, (96, 128), style="noise"),
    "tree": {
        "a": Field("H,W,k", 3, (40, 40), style="noise"),
        "b": (Field("k*D", dtype="float32"),),
    },
}


def assert_holds(dataset, expected):
    assert len(dataset) == len(expected)
    if len(expected):
        assert_batch(dataset.get(dataset.ids, n_step=3), expected.get(expected.ids, n_step=3))
        assert [e.tolist() for e in dataset.episodes()] == [e.tolist() for e in expected.episodes()]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("fields", FIELDS)
def test_any_calls_give_what_a_buffer_makes_of_the_published_steps(path, fields, seed):
    rng, expected, writer = np.random.default_rng(seed), ReplayBuffer(1e5), DatasetWriter(path)
    sources = [Source(FIELDS[fields], 10 * seed + stream) for stream in range(3)]
    waiting, names, dataset = [[], [], []], [0, 1, 2], Dataset.open(path)
    calm = (0.5, 0.9, 0.97, 0.999)[seed]

    def draw(stream):
        step = sources[stream].step("nothing" if rng.random() < calm else rng.choice(list(EVENTS)))
        return step | {"extras": {"wide": noise(rng, 80, "float32"), "text": f"{rng.integers(9)}"}}

    def publish(stream):
        ids = [expected.add(**step, stream=names[stream]) for step in waiting[stream]]
        waiting[stream].clear()
        return ids

    def note(streams, steps):
        ids, places = [-1] * len(steps), [[], [], []]
        for row, (stream, step) in enumerate(zip(streams, steps, strict=True)):
            waiting[stream].append(step)
            places[stream].append(row)
            if step["terminated"] or step["truncated"]:
                for place, id in zip(places[stream][::-1], publish(stream)[::-1], strict=False):
                    ids[place] = id
                places[stream].clear()
        return ids

    for _ in range(500 if seed == 3 else 150):
        stream, kind = int(rng.integers(3)), rng.random() ** (0.1 if seed < 3 else 0.003)
        if kind > 0.95 or (seed == 3 and kind > 0.985):
            streams = rng.integers(3, size=rng.integers(1, 5)).tolist()
            steps = [draw(each) for each in streams]
            if len(steps) == 1:
                ids = [writer.add(**steps[0], stream=streams[0])]
            else:
                ids = writer.add_batch(**stacked(steps), streams=streams).tolist()
            assert ids == note(streams, steps)
        elif kind > 0.85:
            before = len(dataset)
            assert dataset.refresh().tolist() == list(range(before, len(expected)))
        elif kind > 0.8:
            trial = ReplayBuffer(999)
            for step in waiting[stream]:
                trial.add(**step)
            if len(trial.episodes()) > 1:
                with pytest.raises(ValueError, match="several episodes"):
                    writer.discard(stream)
                continue
            assert writer.discard(stream) == len(waiting[stream])
            names[stream] += 3 * bool(waiting[stream])
            waiting[stream].clear()
        else:
            writer.flush()
            for each in range(3):
                publish(each)
            if kind < 0.72:
                writer.close()
                writer, names = DatasetWriter(path), [name + 3 for name in names]
        assert len(writer) == len(expected)
    writer.close()
    for each in range(3):
        publish(each)
    dataset.refresh()
    dataset.save(path.with_name("saved"))
    for read in Dataset.open(path), ReplayBuffer.load(path), Dataset.open(path.with_name("saved")):
        assert_holds(read, expected)
    assert_holds(dataset, expected)
    assert_holds(pickle.loads(pickle.dumps(dataset)), expected)


def test_cameras_whose_frames_reach_the_disk_in_turns(path):
    rng, expected = np.random.default_rng(0), ReplayBuffer(1000)
    obs = {name: noise(rng, (2, 91, 200, 300, 3)) // 16 for name in "ab"}
    with DatasetWriter(path) as writer:
        for i in range(90):
            now, then = ({name: each[:, j] for name, each in obs.items()} for j in (i, i + 1))
            writer.add_batch(now, [i, -i], [0, 0], then, i == 89)
            if i == 88:
                assert len(Dataset.open(path)) == 0
                assert path.stat().st_size > 25e6, "the frames wait in memory"
    for stream, sign in enumerate([1, -1]):
        frames = {name: each[stream] for name, each in obs.items()}
        expected.add_episode(frames, sign * np.arange(90), np.zeros(90), True)
    assert_holds(Dataset.open(path), expected)
    assert_holds(ReplayBuffer.load(path), expected)


def test_a_discarded_episode_gives_its_room_back(path):
    frames = noise(np.random.default_rng(0), (40, 300, 300))
    with DatasetWriter(path) as writer:
        writer.add_episode(frames[:3], [0, 0], [0, 0], True)
        size = path.stat().st_size
        writer.add_batch(frames[:-1], np.ones(39, int), np.zeros(39), frames[1:], False, streams=0)
        assert path.stat().st_size > 10 * size
        assert (writer.discard(), writer.discard(), path.stat().st_size) == (39, 0, size)
    assert len(Dataset.open(path)) == 2


def test_a_mask_and_an_episode_without_its_last_observation(path):
    expected = ReplayBuffer(10)
    with DatasetWriter(path) as writer:
        for target in writer, expected:
            ids = target.add_batch(
                [1, 2, 3], [0] * 3, [0] * 3, [4, 5, 6], True, mask=[True, False, True]
            )
            assert ids.tolist() == [0, -1, 1]
            assert target.add_batch([1], [0], [0], [2], True, mask=False).tolist() == [-1]
            ids = target.add_episode([7, 8], [0, 0], [1, 1], False, discounts=[0.5, 1])
            assert ids.tolist() == [2, 3]
    assert_holds(Dataset.open(path), expected)
    assert everything(Dataset.open(path)).padded["next_obs"].tolist() == [False] * 3 + [True]


def test_packets_are_joined_into_episodes_and_taken_once(path):
    actor, expected = TransitionWriter(), ReplayBuffer(1000)
    steps = [step | {"extras": "\ud800 é"} for step in Source().steps(100, episode_length=45)]
    with DatasetWriter(path) as writer:
        assert writer.ingest(actor.flush()).size == 0
        for start in range(0, 100, 20):
            for step in steps[start : start + 20]:
                actor.add(**step)
                expected.add(**step)
            ids = writer.ingest(packet := actor.flush())
            published = 45 * ((start + 20) // 45)
            assert ids.tolist() == [i if i < published else -1 for i in range(start, start + 20)]
            assert writer.ingest(packet).size == 0
        with pytest.raises(ValueError, match="the packet is damaged"):
            writer.ingest(packet[:-20] + b"x" + packet[-19:])
    assert_holds(Dataset.open(path), expected)


@pytest.mark.parametrize("kind", [ReplayBuffer, PrioritizedReplayBuffer])
def test_a_saved_buffer_grows_past_its_capacity_and_keeps_its_ids(path, kind):
    record(buffer := kind(length_of(1) + length_of(2), n_step=2), [0, 1, 2])
    buffer.save(path)
    with DatasetWriter(path) as writer:
        ids = [writer.add(**step) for step in steps_of(3)]
        assert ids[-1] == buffer.ids.stop + length_of(3) - 1
        assert len(writer) == len(buffer) + length_of(3)
    for read in Dataset.open(path), ReplayBuffer.load(path):
        assert (numbers_in(read), read.ids[0], read.n_step) == ([1, 2, 3], buffer.ids[0], 2)
    assert type(ReplayBuffer.load(path)) is kind
    assert numbers_in(ReplayBuffer.load(path, capacity=length_of(3))) == [3]
    record(loaded := ReplayBuffer.load(path), [4])
    assert numbers_in(loaded) == [1, 2, 3, 4]


def test_metadata(path):
    DatasetWriter(path, metadata={"fps": np.int64(30), "joints": ("a", "b")}).close()
    dataset = Dataset.open(path)
    write(path, [0], metadata={"fps": 30, "scale": np.ones(2)})
    dataset.refresh()
    dataset.metadata["joints"].clear()
    dataset.subset([0]).save(path.with_name("part"))
    ReplayBuffer.load(path).save(path.with_name("loaded"))
    for each in dataset, *(Dataset.open(path.with_name(name)) for name in ("part", "loaded")):
        assert each.metadata == {"fps": 30, "joints": ["a", "b"], "scale": [1, 1]}
    with pytest.raises(ValueError, match=r"metadata\['fps'\] is 15, but the episodes .* have 30"):
        DatasetWriter(path, metadata={"fps": 15})
    write(path.with_name("other"), [1], metadata={"fps": 30, "scale": 2})
    assert Dataset.open([path, path.with_name("other")]).metadata == {"fps": 30}


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"metadata": [1]}, TypeError, "metadata must be a dict"),
        ({"metadata": {"a": {1: 2}}}, TypeError, r"metadata\['a'\] has the key 1"),
        ({"metadata": {"a": [b"x"]}}, TypeError, r"metadata\['a'\]\[0\] is a bytes"),
        ({"metadata": {"a": np.nan}}, ValueError, "is nan"),
        ({"codec": "zip"}, ValueError, "codec"),
        ({"threads": 0}, ValueError, "threads"),
    ],
)
def test_bad_arguments_make_no_file(path, options, error, message):
    with pytest.raises(error, match=message):
        DatasetWriter(path, **options)
    assert not path.exists()


def test_files_that_cannot_grow_stay_as_they_are(path):
    steps = StepBuffer(10)
    steps.add({"is_first": True, "image": np.zeros((16, 16, 3), np.uint8)})
    old = make_data.FOLDER
    for make, message in [
        (lambda: path.write_text("notes"), "is no fastframes file"),
        (lambda: steps.save(path), "holds a StepBuffer"),
        (lambda: shutil.copy(old / "buffer-v2.ffrb", path), r"ReplayBuffer.load\(path\).save"),
        (lambda: shutil.copy(old / "dataset-v3.ffrb", path), r"3 .* Dataset.open\(path\).save"),
    ]:
        path.unlink(missing_ok=True)
        make()
        content = path.read_bytes()
        with pytest.raises(ValueError, match=message):
            DatasetWriter(path)
        assert path.read_bytes() == content
    Dataset.open(path).save(path)
    with DatasetWriter(path) as writer:
        writer.add_episode(np.zeros((2, 8, 32), np.uint8), [0], [0], True, extras={"task": ""})
    assert len(Dataset.open(path)) == 35
    with pytest.raises(IsADirectoryError, match="not a regular file"):
        DatasetWriter(path.parent)


def test_an_empty_file_or_a_missing_folder_is_made_ready(path):
    path.touch()
    for each in path, path.parent / "new" / "folder" / "a":
        write(each, [0])
        assert numbers_in(each) == [0]
        assert [name for name in os.listdir(each.parent) if name.startswith(".")] == []


def test_other_steps_are_refused_by_name_also_by_a_later_writer(path):
    step = next(steps_of(1))
    with DatasetWriter(path) as writer:
        with pytest.raises(ValueError, match="reward"):
            writer.add(0, 0, np.nan, 0, True)  # It fixes nothing.
        record(writer, [0])
    with DatasetWriter(path) as writer:
        for change, message in [
            ({"obs": np.zeros((4, 4), np.uint8)}, r"obs .*\(4, 4\)"),
            ({"action": 0.5}, "action"),
            ({"extras": {"other": ""}}, "extras"),
            ({"priority": 1}, "keeps no priorities"),
        ]:
            with pytest.raises(ValueError, match=message):
                writer.add(**step | change)
    with pytest.raises(ValueError, match="dtypes makes action int8, but it is int64"):
        DatasetWriter(path, dtypes={"action": "int8"})
    assert numbers_in(path) == [0]


def test_a_file_that_was_deleted_takes_no_more(path):
    writer = DatasetWriter(path)
    path.unlink()
    with pytest.raises(FileNotFoundError, match="was deleted or replaced"):
        record(writer, [0])
    writer.discard()


def test_a_writer_that_is_never_closed_loses_nothing(path):
    DatasetWriter(path).add(1, 0, 0, 2, False)
    gc.collect()
    python(
        "-c", f"import fastframes as f; w = f.DatasetWriter({str(path)!r}); w.add(3, 0, 0, 4, 0)"
    )
    assert everything(Dataset.open(path)).obs.tolist() == [1, 3]


def test_threads_add_while_others_flush_and_refresh(path):
    writer, dataset, counts = DatasetWriter(path), Dataset.open(path), [0, 0]

    def play(stream):
        for step in steps_of(2 * counts[stream] + stream):
            writer.add(**step, stream=stream)
        counts[stream] += 1

    with repeating(lambda: play(1), writer.flush, dataset.refresh, dataset.refresh):
        for _ in range(60):
            play(0)
            if len(dataset):
                dataset.sample(8, n_step=2)
    writer.close()
    dataset.refresh()
    assert sorted(numbers_in(dataset)) == sorted(
        2 * n + s for s in (0, 1) for n in range(counts[s])
    )


def test_it_records_an_environment_and_drops_a_spoiled_episode(path):
    with DatasetWriter(path) as writer:
        env = RecordTransitions(gymnasium.make("CartPole-v1"), writer)
        env.reset(seed=0)
        env.step(0)
        assert writer.discard() == 1
        seen, done = [env.reset()[0]], False
        while not done:
            obs, _, done, _, _ = env.step(1)
            seen.append(obs)
        assert_same(everything(Dataset.open(path)).obs, np.array(seen[:-1]))
        vector = RecordTransitions(gymnasium.make_vec("CartPole-v1", 3, "sync"), writer)
        vector.reset(seed=0)
        vector.step(np.zeros(3, int))
        with pytest.raises(ValueError, match=r"2 RecordTransitions .* discard\(None\)"):
            writer.discard()
        assert writer.discard(None) == 3
    assert len(Dataset.open(path).episodes()) == 1


@pytest.mark.parametrize("envs", [0, 2])
def test_discard_spares_the_episodes_that_resets_have_ended(path, envs):
    made = (
        gymnasium.make_vec("CartPole-v1", envs, "sync") if envs else gymnasium.make("CartPole-v1")
    )
    with DatasetWriter(path) as writer:
        env = RecordTransitions(made, writer)
        for steps in 3, 4, 1:
            env.reset(seed=steps // 3)
            for step in range(steps):
                env.step(np.full(envs or (), step % 2))
        env.reset()
        assert writer.discard(None if envs else 0) == (envs or 1)
    assert sorted(map(len, Dataset.open(path).episodes())) == sorted([3, 4] * (envs or 1))


def test_discard_takes_the_row_of_a_recorded_vector(path):
    limits = [
        functools.partial(gymnasium.make, "CartPole-v1", max_episode_steps=n) for n in (2, 4, 5)
    ]
    with DatasetWriter(path) as writer:
        env = RecordTransitions(gymnasium.vector.SyncVectorEnv(limits), writer)
        env.reset(seed=0)
        for _ in range(2):
            env.step(np.array([0, 1, 0]))
        assert (writer.discard(), writer.discard(2)) == (0, 2)  # The first has just ended.
        with pytest.raises(ValueError, match="stream is 3, but RecordTransitions has only 3"):
            writer.discard(3)
    assert everything(Dataset.open(path)).action.tolist() == [0, 0, 1, 1]


def test_discard_does_not_take_an_earlier_episode_that_lacks_a_flag(path):
    with DatasetWriter(path) as writer:
        for obs in 0, 1, 10:
            writer.add(obs, 0, 0, obs + 1, False)
        with pytest.raises(ValueError, match="several episodes that are not published"):
            writer.discard()
        writer.flush()
        writer.add(20, 0, 0, 21, False)
        assert writer.discard() == 1
    assert everything(Dataset.open(path)).obs.tolist() == [0, 1, 10]


def test_the_kept_file_opens_and_grows(path):
    shutil.copy(make_data.APPENDED_FILE, path)
    assert Dataset.open(path).metadata == {"fps": 30, "robot": "arm"}
    expected = ReplayBuffer(1000)
    for step in make_data.appended_steps():
        expected.add(**step)
    assert_holds(Dataset.open(path), expected)
    with DatasetWriter(path) as writer:
        writer.add(**step)
    expected.add(**step)
    assert_holds(Dataset.open(path), expected)
