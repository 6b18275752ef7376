"""Memory follows the content."""

import numpy as np
import pytest

from fastframes import PrioritizedReplayBuffer, ReplayBuffer, TransitionWriter
from tests.replay.checks import assert_batch, everything, refused
from tests.replay.counting import add_counting, assert_intact
from tests.replay.model import stacked
from tests.replay.sources import Field, Source, fill
from tests.support import MIB, in_subprocess, python, resident_bytes

NOISE = Field(size=(32, 32), style="noise")


def a_huge_capacity_costs_nothing():
    before = resident_bytes()
    buffers = [cls(4 * 10**9) for cls in (ReplayBuffer, PrioritizedReplayBuffer)]
    for buffer in buffers:
        add_counting(buffer, 0, 20)
        assert_intact(buffer.sample_sequences(2, 5))
        assert buffer.nbytes < MIB
    assert resident_bytes() - before < 16 * MIB


def assert_flat(buffer, add_round):
    sizes = []
    for number in range(10):
        add_round(number)
        sizes.append((buffer.nbytes, resident_bytes()))
    (nbytes, resident), (final_nbytes, final_resident) = sizes[2], sizes[-1]
    assert final_nbytes < nbytes * 1.1
    assert final_resident < resident + 2 * MIB


def short_lived_streams_leave_nothing_behind():
    buffer = PrioritizedReplayBuffer(1000)
    rows = stacked(Source().steps(3) * 500)

    def add_round(number):
        for first in range(number * 10_000, (number + 1) * 10_000, 500):
            buffer.add_batch(**rows, streams=np.arange(first, first + 500).repeat(3))
        buffer.sample_sequences(4, 2)

    assert_flat(buffer, add_round)
    assert (buffer.ids.stop, buffer.stats()["streams"]) == (300_000, 334)


def short_lived_writers_leave_nothing_behind():
    buffer, step = PrioritizedReplayBuffer(1000), Source(Field(None)).step()

    def add_round(_):
        for _ in range(4000):
            writer = TransitionWriter()
            writer.add(**step)
            buffer.ingest(writer.flush())

    assert_flat(buffer, add_round)
    assert (buffer.ids.stop, buffer.stats()["streams"]) == (40_000, 1000)


def lost_packets_and_a_writers_old_streams_leave_nothing_behind():
    buffer, writer = PrioritizedReplayBuffer(1000), TransitionWriter()
    rows = stacked(Source().steps(3) * 5)

    def add_round(number):
        for first in range(number * 20_000, (number + 1) * 20_000, 5):
            writer.add_batch(**rows, streams=np.arange(first, first + 5).repeat(3))
            packet = writer.flush()
            if first % 2:
                buffer.ingest(packet)

    assert_flat(buffer, add_round)
    assert buffer.ids.stop == 300_000


def wrapping_round_and_every_kind_of_call_leak_nothing():
    buffer = PrioritizedReplayBuffer(2000)
    steps = Source({"image": Field(), "state": Field(None)}).steps(100, episode_length=50)

    def add_round(_):
        for step in steps * 20:
            newest = buffer.add(**step, extras={"value": 0.5})
            batch = buffer.sample(2)
            buffer.update_priorities(batch.ids, batch.weight)
            buffer.update([newest], reward=[1])
            buffer.sample_sequences(1, 2, boundary="pad")
            with pytest.raises(ValueError):
                buffer.add(**step | {"reward": np.zeros(100)}, extras={"value": 0.5})

    assert_flat(buffer, add_round)


def nbytes_is_what_the_process_grows_by():
    buffer, rows = ReplayBuffer(10**6), stacked(Source(NOISE).steps(200))
    before = resident_bytes()
    for _ in range(300):
        buffer.add_batch(**rows, streams=0)
    assert buffer.nbytes > 60_000 * 1024
    assert resident_bytes() - before == pytest.approx(buffer.nbytes, rel=0.1)


def outputs_of_many_sizes_are_not_hoarded():
    buffer = ReplayBuffer(100, threads=1)
    add_counting(buffer, 0, 100)
    before = resident_bytes()
    held = [buffer.sample(64) for _ in range(150)]
    assert resident_bytes() - before > 250 * MIB
    del held
    assert resident_bytes() - before < 64 * MIB


def sequences_of_many_lengths_are_not_all_indexed():
    buffer, steps = PrioritizedReplayBuffer(50_000), np.arange(50_000)
    buffer.add_batch(steps, steps, steps, steps + 1, steps % 500 == 499, streams=0)

    def add_round(number):
        for length in range(10 * number + 1, 10 * number + 11):
            buffer.sample_sequences(2, length)

    assert_flat(buffer, add_round)


@pytest.mark.parametrize(
    "check",
    [
        sequences_of_many_lengths_are_not_all_indexed,
        a_huge_capacity_costs_nothing,
        short_lived_writers_leave_nothing_behind,
        lost_packets_and_a_writers_old_streams_leave_nothing_behind,
        short_lived_streams_leave_nothing_behind,
        wrapping_round_and_every_kind_of_call_leak_nothing,
        nbytes_is_what_the_process_grows_by,
        outputs_of_many_sizes_are_not_hoarded,
    ],
)
@pytest.mark.long
def test_resident_memory(check):
    in_subprocess(check)


@pytest.mark.parametrize("streams", [1, 4])
def test_max_bytes_keeps_as_many_of_the_newest_as_fit(either_class, streams):
    buffer = either_class(10**6, max_bytes=2 * MIB)
    sources, played = [Source(NOISE, seed) for seed in range(streams)], []
    for _ in range(4000 // streams):
        played += [source.step() for source in sources]
        buffer.add_batch(**stacked(played[-streams:]))
        assert buffer.nbytes <= 2 * MIB
    assert 0.6 * 2048 < len(buffer) < 2048
    assert_batch(everything(buffer), {"obs": stacked(played[-len(buffer) :])["obs"]})


def test_a_step_larger_than_max_bytes_is_refused():
    buffer = ReplayBuffer(100, max_bytes=3000)
    with refused(buffer, ValueError, "max_bytes is 3000"):
        fill(buffer, 10, NOISE)
    fill(buffer, 1, Field(None))
    assert len(buffer) == 1


def test_working_frames_go_at_an_episode_s_end():
    buffer, source = ReplayBuffer(1000), Source(Field(size=(84, 84)))
    sizes = []
    for event in ("nothing", "end"):
        for stream in range(50):
            buffer.add(**source.step(event), stream=stream)
        sizes.append(buffer.stats()["bytes"]["working"])
    assert sizes[1] < sizes[0] / 10


def test_clear_gives_the_memory_back(either_class):
    buffer = either_class(3000)
    fill(buffer, 3000, NOISE)
    full = buffer.nbytes
    buffer.clear()
    assert buffer.nbytes < full / 50


def test_stats_describes_the_content():
    buffer, fields = ReplayBuffer(90), {"image": NOISE, "state": Field("k*D", 1, (1, 3), "f4")}
    for stream in range(2):
        fill(buffer, 50, fields, episode_length=20, stream=stream)
    stats = buffer.stats()
    assert [stats[key] for key in ("transitions", "episodes", "streams")] == [90, 6, 2]
    assert stats["dense_nbytes"] == pytest.approx(90 * 2 * (4 * 1024 + 12), rel=0.01)
    assert set(stats["bytes"]) == {"frames", "columns", "index", "working", "priorities"}
    assert stats["bytes"]["priorities"] == 0
    image = stats["fields"]["obs['image']"]
    assert (image["shape"], image["dtype"]) == ((4, 32, 32), "uint8")
    assert 90 * 1024 < image["nbytes"] <= stats["bytes"]["frames"]
    assert stats["fields"]["action"] == {"shape": (), "dtype": "int64"}


@pytest.mark.long
def test_a_short_soak():
    assert "flat" in python("-m", "tests.replay.soak", "--adds", 200_000, "--capacity", 5000)
