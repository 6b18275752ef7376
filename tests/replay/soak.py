"""`python -m tests.replay.soak`: does resident memory stay flat while a full buffer is added to?

A third of the steps each come by `add`, `add_batch` and `ingest`, on streams and from writers that
keep changing. Two threads sample meanwhile, in every way, and check each row. It exits with an
error if a row is wrong or if memory grows after the first quarter of the run.
"""

import argparse
import itertools
import sys
import time

import numpy as np

from fastframes import PrioritizedReplayBuffer, TransitionWriter
from fastframes._replay.reading.compressed import BatchDecoder
from fastframes._replay.stores.shards import sample_compressed
from tests.replay.checks import repeating
from tests.replay.model import stacked
from tests.replay.sources import STYLES, Field, Source
from tests.support import MIB, resident_bytes

SCENE = 250
READINGS = 20


def recording():
    """Scenes of each style, whose frames differ a hundredfold in size. `action` is the row."""
    sources = [Source(Field(size=(32, 32), style=style), seed) for seed, style in enumerate(STYLES)]
    steps = [
        step for source in sources for step in source.steps(SCENE, source.rng.integers(9, 400))
    ]
    return stacked(steps) | {"action": np.arange(len(steps))}


def feed(buffer, rows):
    """Add a stretch of a scene for each `next`."""
    rng = np.random.default_rng(0)
    columns = [
        rows[name] for name in ("obs", "action", "reward", "next_obs", "terminated", "truncated")
    ]
    singles = list(zip(*columns, strict=True))
    for turn in itertools.count():
        if turn % 90 == 0:
            writer = TransitionWriter()
        first = SCENE * rng.integers(len(STYLES))
        stretch, stream = slice(first, first + rng.integers(1, SCENE + 1)), turn // 10
        if turn % 3 == 0:
            for step in singles[stretch]:
                buffer.add(*step, stream=stream)
        elif turn % 3 == 1:
            buffer.add_batch(*(column[stretch] for column in columns), streams=stream)
        else:
            writer.add_batch(*(column[stretch] for column in columns), streams=stream)
            buffer.ingest(writer.flush())
        yield


def sampler(buffer, rows, seed, counts):
    rng, decoder = np.random.default_rng(seed), BatchDecoder()

    def sample():
        size, kind = int(rng.choice([8, 32, 128])), rng.integers(3)
        if kind == 0:
            batch = buffer.sample(size)
        elif kind == 1:
            batch = buffer.sample_sequences(size // 4, 4, boundary="cross")
        else:
            batch, _ = decoder.decode([sample_compressed(buffer, size)])
        for name in ("obs", "next_obs", "reward", "terminated"):
            assert np.array_equal(getattr(batch, name), rows[name][batch.action]), name
        buffer.update_priorities(batch.ids, 0.1 + rng.random(batch.ids.shape))
        counts.append(counts.pop() + batch.ids.size)

    return sample


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--adds", type=int, default=50_000_000)
    parser.add_argument("--capacity", type=int, default=200_000)
    arguments = parser.parse_args()
    if arguments.adds < 12 * arguments.capacity:
        parser.error("--adds must be at least 12 times --capacity, for the buffer to settle")

    buffer, rows = PrioritizedReplayBuffer(arguments.capacity, threads=2), recording()
    feeding, counts, readings, start = feed(buffer, rows), [[0], [0]], [], time.monotonic()
    while len(buffer) < SCENE:
        next(feeding)
    with repeating(*(sampler(buffer, rows, seed, count) for seed, count in enumerate(counts))):
        for reading in range(1, READINGS + 1):
            while buffer.ids.stop < arguments.adds * reading // READINGS:
                next(feeding)
            # The content's own size varies with the scenes that are held.
            readings.append((resident_bytes(), buffer.nbytes))
            resident, content = (f"{size / MIB:.1f} MiB" for size in readings[-1])
            print(
                f"{buffer.ids.stop:>12,} adds: {resident} resident, {content} content", flush=True
            )

    resident, content = np.array(readings).T
    settled = READINGS // 4
    growth = resident[settled:].max() - resident[:settled].max()
    allowed = (
        max(content[settled:].max() - content[:settled].max(), 0) + content.max() / 20 + 8 * MIB
    )
    print(
        f"{sum(map(sum, counts)):,} sampled rows were exact, in {time.monotonic() - start:.0f} s.\n"
        f"After a quarter, memory grew by {growth / MIB:.1f} MiB of {allowed / MIB:.1f} allowed."
    )
    if growth > allowed:
        sys.exit("Resident memory grows.")
    print("Resident memory is flat.")


if __name__ == "__main__":
    main()
