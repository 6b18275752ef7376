"""Batches that are drawn compressed in one place and decoded in another."""

import numpy as np
import pytest

from fastframes import PrioritizedReplayBuffer, ReplayBuffer
from fastframes._replay.reading.compressed import BatchDecoder
from fastframes._replay.stores.shards import mass, sample_compressed
from tests.replay.checks import assert_batch, fields_of, through_pickle
from tests.replay.counting import add_counting, assert_intact
from tests.replay.model import each
from tests.replay.sources import EVENTS, STYLES, Field, Source, fill
from tests.support import assert_same


@pytest.mark.parametrize("style", STYLES)
def test_a_decoded_batch_is_the_one_that_sample_gives(codec, style):
    source = Source((Field(style=style), Field("H,W,k*C", 3, style=style), Field(None)))
    buffer = ReplayBuffer(500, codec=codec, seed=0)
    for i in range(600):
        buffer.add(**source.step(source.rng.choice(list(EVENTS)) if i % 45 == 0 else "nothing"))
    twin = through_pickle(buffer)
    for n_step in 1, 3, 70:
        part = sample_compressed(buffer, 1000, n_step, 0.9)
        batch, masses = BatchDecoder(threads=2).decode([part])
        assert_batch(batch, twin.sample(1000, n_step=n_step, gamma=0.9))
        assert_same(masses, np.ones(1000))
    assert_batch(buffer.sample(4), twin.sample(4))


def test_only_the_records_that_a_row_needs_are_sent():
    buffer = ReplayBuffer(10**6, seed=0)
    fill(buffer, 256)
    assert len(sample_compressed(buffer, 100)) / 100 < buffer.stats()["bytes"]["frames"] / 4


def test_parts_are_joined_in_order_or_as_rows_says_whatever_the_order_of_their_keys():
    shards, decoder = [PrioritizedReplayBuffer(9, alpha=0.5), ReplayBuffer(9)], BatchDecoder()
    for number, (shard, keys) in enumerate(zip(shards, ("abc", "bca"), strict=True)):
        values = {key: np.full(ord(key) - 96, 10 * number + ord(key)) for key in keys}
        shard.add(values, values, number, values, number == 0)
    shards[0].update_priorities([0], [16])
    parts = [sample_compressed(shards[0], 2), memoryview(sample_compressed(shards[1], 1))]
    singles = [fields_of(shards[number].get([0])) for number in (0, 0, 1)]

    batch, masses = decoder.decode(parts)
    assert_batch(batch, each(lambda *arrays: np.concatenate(arrays), *singles))
    assert masses.tolist() == [4, 4, 1]
    again, masses = decoder.decode(parts, out=batch, rows=[1, 2, 0])
    assert again is batch
    assert_batch(batch, each(lambda *arrays: np.concatenate(arrays), singles[2], *singles[:2]))
    assert masses.tolist() == [1, 4, 4]


def test_a_part_is_any_bytes():
    buffer, decoder = ReplayBuffer(100), BatchDecoder()
    add_counting(buffer, 0, 100)
    array = sample_compressed(buffer, 4)
    assert_intact(decoder.decode([array, bytearray(array), array.repeat(2)[::2]])[0])
    with pytest.raises(TypeError, match="each part must be bytes"):
        decoder.decode(["text"])


def test_the_mass_is_what_rows_are_drawn_by():
    uniform, prioritized = ReplayBuffer(3), PrioritizedReplayBuffer(3, alpha=2)
    assert mass(uniform) == mass(prioritized) == 0
    with pytest.raises(ValueError, match="empty"):
        sample_compressed(uniform, 1)
    for priority in (9, 1, 2, 3):
        uniform.add(1, 0, 0, 1, False)
        prioritized.add(1, 0, 0, 1, False, priority=priority)
    assert (mass(uniform), mass(prioritized)) == (3, 14)


def test_output_memory_is_recycled_once_it_is_let_go():
    buffer, decoder = ReplayBuffer(100), BatchDecoder()
    add_counting(buffer, 0, 100)

    def decoded():
        return decoder.decode([sample_compressed(buffer, 64)])[0]

    held, dropped = decoded(), decoded()
    addresses = {dropped.obs.ctypes.data, dropped.next_obs.ctypes.data}
    del dropped
    assert decoded().obs.ctypes.data in addresses
    assert_intact(held)


def test_a_refusal_leaves_out_as_it_was():
    buffer, other, decoder = ReplayBuffer(100), ReplayBuffer(100), BatchDecoder()
    add_counting(buffer, 0, 100), fill(other, 5)
    out = decoder.decode([sample_compressed(buffer, 8)])[0]
    before, good = each(np.copy, fields_of(out)), bytes(sample_compressed(buffer, 4))
    for parts, rows, message in [
        ([good, good[:-9]], None, "the compressed batch is damaged"),
        ([good, good[:99] + b"?" + good[100:]], None, "checksum"),
        ([good, sample_compressed(other, 4)], None, "has obs uint8"),
        ([good], None, "out.obs"),
        ([], None, "parts"),
        *(([good, good], rows, "permutation") for rows in ([0] * 8, range(7), range(-1, 7))),
    ]:
        with pytest.raises(ValueError, match=message):
            decoder.decode(parts, out, rows)
        assert_batch(out, before)
