"""`TransitionWriter` and `ingest`. The state machine mixes them with every other call."""

import copy
import multiprocessing
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from fastframes import PrioritizedReplayBuffer, ReplayBuffer, TransitionWriter
from fastframes._replay.formats.packets import peek
from fastframes._replay.stores.shards import mass
from tests.replay import make_data
from tests.replay.checks import assert_batch, everything, refused, through_file, through_pickle
from tests.replay.counting import add_counting, assert_intact
from tests.replay.model import Model
from tests.replay.sources import Field, Source, add_episode, fill
from tests.support import assert_same, in_subprocess


def packets_of(steps, size, writer=None):
    writer, packets = TransitionWriter() if writer is None else writer, []
    for start in range(0, len(steps), size):
        for step in steps[start : start + size]:
            writer.add(**step)
        packets.append(writer.flush())
    return packets


def one_step(**changes):
    writer = TransitionWriter()
    step = {"obs": 1, "action": 0, "reward": 0, "next_obs": 2, "terminated": False}
    writer.add(**step | changes)
    return writer.flush()


def episodes(buffer):
    return sorted({tuple(buffer.episode_ids(id).tolist()) for id in buffer.ids})


def test_a_buffer_that_expects_no_stack_takes_a_writers_stacks():
    steps = Source(Field("k,H,W")).steps(20)
    buffer = ReplayBuffer(20, stack_size=1)
    buffer.ingest(*packets_of(steps, 20))
    for each in (buffer, pickle.loads(pickle.dumps(buffer))):
        assert_same(each.get(each.ids).obs, np.stack([step["obs"] for step in steps]))


@pytest.mark.parametrize("size", [1, 7, 300])
@pytest.mark.parametrize("capacity", [50, 1000])
def test_packets_give_what_adding_would(either_class, codec, size, capacity):
    steps = Source({"image": Field("H,W,k"), "state": Field(None)}).steps(400, episode_length=280)
    direct, fed = either_class(capacity, n_step=3, seed=0), either_class(capacity, n_step=3, seed=0)
    for step in steps:
        direct.add(**step)
    ids = [fed.ingest(packet) for packet in packets_of(steps, size, TransitionWriter(codec=codec))]
    assert_same(np.concatenate(ids), np.arange(400))
    assert_batch(fed.get(fed.ids), direct.get(direct.ids))
    for boundary in ("stop", "pad", "cross"):
        assert_batch(*(each.sample_sequences(8, 20, boundary=boundary) for each in (fed, direct)))
    layout = fed.stats()["fields"]["obs['image']"]
    assert (layout["stack_size"], layout["stack_axis"]) == (4, 2)


def test_chunks_are_adopted_as_the_writer_encoded_them():
    writer, direct, fed = TransitionWriter(), ReplayBuffer(10**6), ReplayBuffer(500, codec="none")
    for sink in (writer, direct):
        fill(sink, 200)
    packet = writer.flush()
    fed.ingest(packet)
    frames = fed.stats()["bytes"]["frames"]
    assert frames == direct.stats()["bytes"]["frames"] < 200 * 12 * 16 / 4
    assert len(packet) < frames + 200 * (12 + 10) + 400


def test_an_id_from_a_writer_is_a_place_in_its_next_packet():
    writer, buffer = TransitionWriter(), ReplayBuffer(10)
    for first in (0, 3):
        assert writer.add(1, 10, 0, 2, False) == 0
        ids = writer.add_batch([1, 2, 3], [11, 12, 13], [0] * 3, [2, 3, 4], False, mask=[1, 0, 1])
        assert (ids.tolist(), len(writer)) == ([1, -1, 2], 3)
        assert repr(writer) == "<TransitionWriter: 3 transitions to flush>"
        ids = buffer.ingest(writer.flush())
        assert (ids.tolist(), len(writer)) == ([first, first + 1, first + 2], 0)
        assert buffer.get(ids).action.tolist() == [10, 11, 13]


def test_a_packet_of_no_steps_changes_nothing_and_breaks_nothing():
    writer, buffer = TransitionWriter(), ReplayBuffer(10)
    assert_same(buffer.ingest(writer.flush()), np.empty(0, np.int64))
    add_episode(writer, [1, 2])
    buffer.ingest(writer.flush())
    unsent, empty = writer.flush(), writer.flush()
    assert (type(unsent), len(buffer.ingest(empty))) == (bytes, 0)
    add_episode(writer, [2, 3])
    buffer.ingest(writer.flush())
    assert episodes(buffer) == [(0, 1)]

    untyped = ReplayBuffer(10)
    untyped.ingest(empty)
    untyped.add([0.5], 0, 0, [1.5], False)


def test_the_same_stream_of_two_writers_and_of_add_stays_apart():
    buffer, writers = ReplayBuffer(10), [TransitionWriter(), TransitionWriter()]
    for _ in range(2):  # Every step has the same bytes, so each could follow any other.
        for writer in writers:
            add_episode(writer, [1, 1])
            buffer.ingest(writer.flush())
        add_episode(buffer, [1, 1])
    assert episodes(buffer) == [(0, 3), (1, 4), (2, 5)]
    assert buffer.stats()["streams"] == 3


def test_a_jump_or_an_end_between_packets_is_not_bridged():
    buffer, writer = ReplayBuffer(10), TransitionWriter()
    for observations, ends in (
        ([1, 2], False),
        ([9, 10], True),
        ([10, 11], False),
        ([11, 12], False),
    ):
        add_episode(writer, observations, truncated=ends)
        buffer.ingest(writer.flush())
    assert episodes(buffer) == [(0,), (1,), (2, 3)]
    buffer.update([3], terminated=True)
    add_episode(writer, [12, 13])
    buffer.ingest(writer.flush())
    assert episodes(buffer)[-1] == (4,)


@pytest.mark.parametrize(
    ("arrivals", "lengths"),
    [
        ([0, 0, 1, 0, 2, 2, 1, 3], [8]),
        ([0, 2, 3], [2, 4]),
        ([2, 3], [4]),
        ([0, 2, 1, 3, 1, 2], [2, 2, 2, 2]),
        ([2, 3, 0, 1, 3], [4, 4]),
    ],
    ids=["repeated", "lost", "first lost", "swapped", "late"],
)
def test_packets_that_are_repeated_lost_or_late(arrivals, lengths):
    # The screen is still, so only the packets' numbers can show a gap.
    still = {"obs": 1, "reward": 1, "next_obs": 1, "terminated": False}
    packets = packets_of([still | {"action": i} for i in range(8)], 2)
    buffer, taken = ReplayBuffer(100), []
    for number in arrivals:
        ids = buffer.ingest(packets[number])
        assert len(ids) == (0 if number in taken else 2)
        taken += [number] * (number not in taken)
    batch = buffer.get(buffer.ids, n_step=100, gamma=1)
    assert batch.action.tolist() == [2 * number + i for number in taken for i in range(2)]
    assert batch.reward.tolist() == [left for length in lengths for left in range(length, 0, -1)]


def test_a_repeat_is_known_after_its_steps_have_left_until_clear():
    buffer, packet = ReplayBuffer(3), one_step()
    buffer.ingest(packet)
    for _ in range(50):
        buffer.ingest(one_step())
    assert len(buffer.ingest(packet)) == 0
    buffer.clear()
    assert buffer.ingest(packet).tolist() == [51]


def test_only_writers_with_no_step_left_are_forgotten_and_the_oldest_first():
    packets = [one_step() for _ in range(4100)]
    roomy, small = ReplayBuffer(5000), ReplayBuffer(10)
    for packet in packets:
        roomy.ingest(packet), small.ingest(packet)
    assert len(roomy.ingest(packets[0])) == 0
    assert [len(through_pickle(small).ingest(packets[i])) for i in (3, 4)] == [1, 0]


@pytest.mark.parametrize("duplicate", [through_file, through_pickle])
def test_a_saved_buffer_goes_on_with_its_writers(either_class, duplicate, tmp_path):
    steps = Source().steps(50)
    packets, buffer, model = packets_of(steps, 10), either_class(25), Model(25)
    for packet in packets[:3]:
        buffer.ingest(packet)
    buffer = duplicate(buffer, tmp_path / "buffer")
    assert [len(buffer.ingest(packet)) for packet in packets] == [0, 0, 0, 10, 10]
    for step in steps:
        model.add(**step)
    assert_batch(buffer.get(buffer.ids, n_step=20, gamma=1), model.get(model.ids, 20, 1))


def test_max_bytes_evicts_ingested_steps_and_refuses_what_cannot_fit():
    noise = Field(size=(32, 32), style="noise")
    buffer, writer, steps = ReplayBuffer(1000, max_bytes=60_000), TransitionWriter(), []
    for _ in range(20):
        steps.append(fill(writer, 10, noise)["obs"])
        buffer.ingest(writer.flush())
        assert buffer.nbytes <= 60_000
    assert 30 <= len(buffer) < 60
    assert_same(everything(buffer).obs, np.concatenate(steps)[-len(buffer) :])
    fill(writer, 100, noise)
    with refused(buffer, ValueError, "max_bytes is 60000, but holding one run of these steps"):
        buffer.ingest(writer.flush())


def test_priorities_travel_and_a_step_without_one_gets_the_largest():
    writer = TransitionWriter()
    for priority in (2, None, 0, 8, None):
        writer.add(1, 0, 0, 1, False, priority=priority)
    packet, buffer, uniform = writer.flush(), PrioritizedReplayBuffer(9, alpha=1), ReplayBuffer(9)
    buffer.add(1, 0, 0, 1, False, priority=4)
    buffer.ingest(packet), uniform.ingest(packet)
    batch = buffer.sample(1000, beta=1)
    weights = dict(zip(batch.ids.tolist(), batch.weight.tolist(), strict=True))
    assert weights == {0: 0.5, 1: 1, 2: 0.5, 4: 0.25, 5: 0.25}
    assert set(uniform.sample(1000).ids.tolist()) == set(range(5))


def test_priorities_given_at_the_flush():
    writer, buffer = TransitionWriter(), PrioritizedReplayBuffer(9, alpha=1)
    add_episode(writer, [1, 2, 3])
    for wrong in ([1], [1, -1], [1, np.nan]):
        with pytest.raises(ValueError, match="priorit"):
            writer.flush(wrong)
    buffer.ingest(writer.flush(np.float32([0, 3])))
    assert (mass(buffer), set(buffer.sample(50).ids.tolist())) == (3, {1})


@pytest.mark.parametrize(
    "wrong",
    [{"priorities": [1, -1]}, {"priorities": np.nan}, {"streams": [0, -1]}, {"obs": [0.5, 1]}],
)
def test_a_refused_add_leaves_a_writer_as_it_was(wrong):
    writer = TransitionWriter()
    rows = {"obs": [1, 2], "action": [0, 0], "reward": [0, 0], "next_obs": [2, 3], "terminated": 0}
    writer.add_batch(**rows, priorities=[3, 4])
    before = pickle.dumps(writer)
    with pytest.raises(ValueError):
        writer.add_batch(**rows | wrong)
    assert pickle.dumps(writer) == before


@pytest.mark.parametrize(
    ("obs", "extras", "message"),
    [
        ([1, 2], None, r"obs has shape \(2,\), but at the first add it was \(\)"),
        (1, 5, "extras is of type int, but at the first add it was None"),
        (0.5, None, "a cast to the stored int64 would change"),
    ],
)
def test_a_writers_errors_speak_of_no_buffer(obs, extras, message):
    writer = TransitionWriter()
    writer.add(1, 0, 0, 2, False)
    with pytest.raises(ValueError, match=message):
        writer.add(obs, 0, 0, 2, False, extras=extras)


def test_a_writer_checks_its_options():
    for options in ({"codec": "zip"}, {"stack_size": 1025}, {"dtypes": {"reward": "f8"}}):
        with pytest.raises(ValueError, match=next(iter(options))):
            TransitionWriter(**options)


def test_keys_may_come_in_another_order():
    obs = {"a": np.uint8([1, 2]), "b": (np.float32(3), np.int16([4, 5, 6]))}
    extras = {"x": np.int8(7), "y": np.float64([8, 9]), "z": np.int8(10)}
    buffer = ReplayBuffer(5)
    buffer.add(obs, 1, 2, obs, False, extras=extras)
    obs, extras = dict(reversed(obs.items())), {key: extras[key] for key in "yzx"}
    buffer.ingest(one_step(obs=obs, action=1, reward=2, next_obs=obs, extras=extras))
    first = buffer.get([0])
    assert_batch(buffer.get([1]), {"obs": first.obs, "action": [1], "extras": first.extras})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"obs": [1], "next_obs": [2]}, r"has obs int64\[1\], but this buffer holds int64\[\]"),
        ({"obs": {"a": 1}, "next_obs": {"a": 2}}, "has obs {'a'"),
        ({"action": np.int32(0)}, "has action int32.*dtypes"),
        ({"reward": [0, 0]}, "has reward"),
        ({"extras": {"value": 1}}, "has extras .* holds None"),
    ],
)
def test_a_packet_of_other_types_is_refused(changes, message):
    buffer = ReplayBuffer(5)
    buffer.ingest(one_step())
    with refused(buffer, ValueError, f"the packet {message}"):
        buffer.ingest(one_step(**changes))


def test_the_dtypes_of_an_empty_buffer_count():
    buffer, writer = ReplayBuffer(5, dtypes={"obs": "u1"}), TransitionWriter(dtypes={"obs": "u1"})
    with refused(buffer, ValueError, "has obs int64.*holds uint8"):
        buffer.ingest(one_step())
    add_episode(writer, [1, 2])
    assert buffer.get(buffer.ingest(writer.flush())).obs.dtype == np.uint8


def test_a_packet_is_any_bytes():
    buffer = ReplayBuffer(5)
    for form in (bytearray, memoryview, lambda data: np.frombuffer(data, np.uint8).repeat(2)[::2]):
        assert len(buffer.ingest(form(one_step()))) == 1
    for wrong in (None, "text", 7, [one_step()]):
        with refused(buffer, TypeError, "packet must be bytes"):
            buffer.ingest(wrong)


@pytest.mark.parametrize("duplicate", [through_pickle, copy.deepcopy, copy.copy])
def test_a_copy_of_a_writer_has_its_steps_and_another_identity(duplicate):
    writer = TransitionWriter(dtypes={"action": "i1"}, codec="none")
    unused, buffer = duplicate(writer), PrioritizedReplayBuffer(20, alpha=1)
    writer.add(1, 0, 0, 2, False, priority=5)
    other = duplicate(writer)
    for each in (writer, other, unused):
        each.add(2, 0, 0, 3, False, priority=1)
        buffer.ingest(each.flush())
    assert (episodes(buffer), mass(buffer)) == ([(0, 1), (2, 3), (4,)], 13)
    with pytest.raises(ValueError, match="obs has shape"):
        duplicate(writer).add([1], 0, 0, [2], False)


def test_a_late_packet_is_taken_however_many_are_missing():
    writer, buffer, packets = TransitionWriter(), ReplayBuffer(9999), []
    for step in range(4200):
        writer.add(step, 0, 0, step + 1, False)
        packets.append(writer.flush())
    for packet in packets[::2]:
        buffer.ingest(packet)
    buffer = pickle.loads(pickle.dumps(buffer))
    assert [len(buffer.ingest(packet)) for packet in packets] == [0, 1] * 2100
    assert sorted(buffer.get(buffer.ids).obs) == list(range(4200))


@pytest.mark.parametrize("version", [1, 2, 3])
def test_each_packet_format_still_ingests(version):
    model = Model(100)
    for step in make_data.steps(10, 70):
        model.add(**step)
    writer = pickle.loads((make_data.FOLDER / f"writer-v{version}.pickle").read_bytes())
    for packet in ((make_data.FOLDER / f"packet-v{version}.bin").read_bytes(), writer.flush()):
        buffer = PrioritizedReplayBuffer(100, alpha=1)
        buffer.ingest(packet)
        assert peek(packet)[1:] == (0, 60)
        assert_batch(buffer.get(buffer.ids, n_step=2, gamma=0.5), model.get(model.ids, 2, 0.5))
        batch = buffer.sample(500)
        np.testing.assert_allclose(batch.weight, model.weights(batch.ids, 1, 0.4), rtol=1e-5)


def act(writer, queue):
    for first in range(0, 100, 20):
        add_counting(writer, first, 20)
        queue.put(writer.flush())


def two_processes_write_100_transitions_each(method):
    context, writer, buffer = (
        multiprocessing.get_context(method),
        TransitionWriter(),
        ReplayBuffer(999),
    )
    queue = context.Queue()
    actors = [context.Process(target=act, args=(writer, queue), daemon=True) for _ in range(2)]
    for actor in actors:
        actor.start()
    for _ in range(10):
        buffer.ingest(queue.get(timeout=100))
    assert len(buffer) == 200
    assert_intact(everything(buffer))
    found = sorted(buffer.get(ids).action.tolist() for ids in episodes(buffer))
    assert found == [list(range(50))] * 2 + [list(range(50, 100))] * 2


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_processes_that_were_given_one_writer_stay_apart(method):
    in_subprocess(two_processes_write_100_transitions_each, method)


def threads_add_flush_and_ingest():
    sys.setswitchinterval(1e-5)
    writer, buffer = TransitionWriter(), ReplayBuffer(10_000)

    def work(stream):
        for first in range(0, 500, 10):
            add_counting(writer, first, 10, stream)
            packet = writer.flush()
            buffer.ingest(packet), buffer.ingest(packet)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    batch = everything(buffer)
    assert_intact(batch)
    assert np.bincount(batch.action).tolist() == [4] * 500


def test_threads_may_share_a_writer_and_a_buffer():
    in_subprocess(threads_add_flush_and_ingest)
