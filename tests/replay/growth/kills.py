"""Kills real writers at random moments. At length: `python -m tests.replay.growth.kills 1000`."""

import os
import signal
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from fastframes import Dataset, DatasetWriter
from tests.replay.growth.episodes import numbers_in, record

KILLS_OF_ONE_FILE = 20


def _write_until_killed(path, side, report):
    try:
        writer = DatasetWriter(path)
        number = len(Dataset.open(path).episodes())
        while True:
            record(writer, [number], side)
            number += 1
            os.write(report, number.to_bytes(4, "little"))
    finally:
        os._exit(1)


def kill_writers(count, folder):
    """Returns how many episodes were published, and how many kills left bytes after them."""
    rng, episodes, torn = np.random.default_rng(0), 0, 0
    for first in range(0, count, KILLS_OF_ONE_FILE):
        # The largest frames reach the disk before their episode's end.
        side = (600, 8, 60)[first // KILLS_OF_ONE_FILE % 3]
        place = Path(folder, str(first))
        place.mkdir()
        path, reader, found = place / "data", Dataset.open(place), []
        for _ in range(min(KILLS_OF_ONE_FILE, count - first)):
            reports, report = os.pipe()
            if (child := os.fork()) == 0:
                _write_until_killed(path, side, report)
            os.close(report)
            end = time.monotonic() + rng.uniform(0, 0.04)
            while time.monotonic() < end:
                found += numbers_in(reader, set(new)) if (new := reader.refresh().tolist()) else []
            os.kill(child, signal.SIGKILL)
            assert os.waitpid(child, 0)[1] == signal.SIGKILL
            with open(reports, "rb") as file:
                promised = int.from_bytes(file.read()[-4:], "little")
            found += numbers_in(reader, set(reader.refresh().tolist()))
            assert found == list(range(len(found)))
            assert len(found) >= promised
            assert len(Dataset.open(place)) == len(reader)
            if path.exists():
                torn += path.stat().st_size > reader._files._files[0].follower.end()
        assert numbers_in(place) == found
        episodes += len(found)
        path.unlink(missing_ok=True)
    return episodes, torn


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        print(
            "{} episodes were whole; {} kills left a torn end".format(
                *kill_writers(int(sys.argv[1]), temporary)
            )
        )
