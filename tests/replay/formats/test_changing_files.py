"""An open dataset whose file changes gives the old content or a ValueError, and never a signal."""

import contextlib
import faulthandler
import mmap
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from fastframes import Dataset, ReplayBuffer, StepBuffer, convert
from tests.replay.checks import everything, repeating
from tests.replay.counting import add_counting, assert_intact
from tests.support import ROOT, in_subprocess


def read_once(folder, codec="delta"):
    path, buffer = Path(folder, "inner", "data.ffrb"), ReplayBuffer(200, codec=codec)
    path.parent.mkdir()
    add_counting(buffer, 0, 200)
    buffer.save(path)
    dataset = Dataset.open(path, seed=0)
    assert_intact(everything(dataset))
    return path, dataset


def reads_of(dataset, path):
    subset = dataset.subset(dataset.ids[::2])
    return [
        lambda: dataset.sample(200),
        lambda: next(subset.batches(200)),
        lambda: dataset.sample_sequences(9, 40),
        lambda: subset.save(f"{path}2"),
        lambda: dataset.save(f"{path}2"),
        lambda: ReplayBuffer(999).extend(dataset),
    ]


def test_a_touch_changes_nothing(tmp_path):
    path, dataset = read_once(tmp_path)
    os.utime(path, (0, 0))
    assert_intact(everything(dataset))


def test_any_byte_that_changes_after_its_first_read_is_noticed(tmp_path, codec, frames_simd):
    path, dataset = read_once(tmp_path, codec)
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as content:
        for place in np.linspace(32, dataset.stats()["mapped_nbytes"] + 31, 12, dtype=int):
            content[place] ^= 4
            with pytest.raises(ValueError, match="has been changed since it was opened"):
                dataset.save(tmp_path / "copy")
            with contextlib.suppress(ValueError):
                assert_intact(everything(dataset))
            content[place] ^= 4
    assert_intact(everything(dataset))


def rename_and_overwrite(folder, length):
    path, dataset = read_once(folder)
    moved = path.parent.rename(Path(folder, "moved")) / path.name
    size = moved.stat().st_size
    moved.write_bytes(np.random.default_rng(0).bytes(size if length is None else length))
    faulthandler.disable()  # Each of these takes SIGBUS away from whoever has it.
    for read in reads_of(dataset, moved):
        signal.signal(signal.SIGBUS, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGBUS])
        with pytest.raises(ValueError, match=f"{path}' has been (changed|cut short)"):
            read()
    assert dataset.stats()["transitions"] == 200


@pytest.mark.parametrize("length", [None, 0, 5000])
def test_a_file_that_is_renamed_and_then_overwritten(tmp_path, length):
    in_subprocess(rename_and_overwrite, str(tmp_path), length)


def rewrite_during_reads(folder):
    path, dataset = read_once(folder)
    content, outcomes, batches = path.read_bytes(), set(), dataset.batches(64)
    garbage, pause = np.random.default_rng(0).bytes(len(content)), threading.Event()

    def rewrite():
        for each in garbage, b"", content:
            path.write_bytes(each)
            pause.wait(0.002)

    with repeating(rewrite):
        rounds = 0
        while (rounds := rounds + 1) < 300 or len(outcomes) < 2:
            try:
                assert_intact(next(batches) if rounds % 2 else dataset.sample(4))
                outcomes.add("old content")
            except ValueError:
                outcomes.add("refused")


@pytest.mark.long
def test_a_file_that_is_rewritten_while_threads_read_it(tmp_path):
    in_subprocess(rewrite_during_reads, str(tmp_path))


def fault_elsewhere(folder):
    path, _ = read_once(folder)
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as content:
        file.truncate(0)
        content[-1]


def test_a_bus_error_that_is_not_ours_goes_where_it_would_have(tmp_path):
    source = f"from {__name__} import fault_elsewhere; fault_elsewhere({str(tmp_path)!r})"
    command = [sys.executable, "-X", "faulthandler", "-c", source]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=60)
    assert (done.returncode, "Bus error" in done.stderr) == (-signal.SIGBUS, True)


@pytest.mark.parametrize("name", ["notes.txt", "replay.ffrb"])
def test_only_an_empty_file_or_one_of_ours_is_replaced(tmp_path, name):
    ours, dataset = read_once(tmp_path)
    path, steps = tmp_path / name, StepBuffer(9)
    np.savez(tmp_path / "source.npz", obs=np.arange(3), action=[1, 1])
    writes = ReplayBuffer(9).save, dataset.save, steps.save
    for write in *writes, lambda out: convert(tmp_path / "source.npz", out):
        path.write_text("my results")
        with pytest.raises(ValueError, match="is no fastframes file"):
            write(path)
        assert path.read_text() == "my results"
        for content in b"", ours.read_bytes()[:99]:
            path.write_bytes(content)
            write(path)
            assert ReplayBuffer.load(path).capacity >= 9
