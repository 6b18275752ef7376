"""Nothing but its one writer changes a recording: no other writer, fork or save."""

import copy
import os
import pickle

import pytest

from fastframes import (
    Dataset,
    DatasetWriter,
    ReplayBuffer,
    StepBuffer,
)
from fastframes._support import file_locks
from tests.replay.growth.episodes import numbers_in, record, steps_of, write
from tests.support import at_first_fsync, python


@pytest.mark.parametrize("is_new", [True, False])
def test_a_save_spares_a_file_that_a_writer_opens_meanwhile(path, is_new):
    if not is_new:
        write(path, [])
    writers = []
    with (
        at_first_fsync(lambda: writers.append(DatasetWriter(path))),
        pytest.raises(ValueError, match="a DatasetWriter has it open"),
    ):
        ReplayBuffer(1).save(path)
    with writers[0] as writer:
        record(writer, [0])
    assert numbers_in(path) == [0]


@pytest.mark.parametrize("side", [4, 90])
@pytest.mark.parametrize("is_damaged", [False, True])
def test_no_save_erases_a_recording(path, side, is_damaged):
    write(first := path.with_name("first"), [0], side)
    for _ in range(2):  # What was only saved can be replaced.
        Dataset.open(first).save(path)
    write(path, [1], side)
    savers = Dataset.open(path).subset([0]), ReplayBuffer(1), StepBuffer(1)
    content = bytearray(path.read_bytes())
    content[17] ^= is_damaged
    path.write_bytes(content)
    for saver in Dataset.open(first), *savers:
        with pytest.raises(ValueError, match="erase the episodes"):
            saver.save(path)
    assert path.read_bytes() == content


def test_one_save_does_not_take_another_for_a_writer(path):
    ReplayBuffer(1).save(path)
    with file_locks.keeping_out(str(path)):
        ReplayBuffer(2).save(path)
    assert ReplayBuffer.load(path).capacity == 2


def test_one_writer_at_a_time(path):
    with DatasetWriter(path) as writer:
        for spoil in DatasetWriter, ReplayBuffer(1).save:
            with pytest.raises(ValueError, match="a DatasetWriter has it open"):
                spoil(path)
        with pytest.raises(AssertionError, match="a DatasetWriter has it open"):
            python("-c", f"import fastframes; fastframes.DatasetWriter({str(path)!r})")
        for duplicate in pickle.dumps, copy.copy:
            with pytest.raises(TypeError, match="one in each process"):
                duplicate(writer)
        record(writer, [0])
    for call in writer.flush, writer.discard, lambda: record(writer, [1]):
        with pytest.raises(ValueError, match="is closed"):
            call()
    writer.close()
    write(path, [1])
    assert numbers_in(path) == [0, 1]


def test_a_forked_child_neither_writes_nor_keeps_the_lock(path):
    writer, (wait, release) = DatasetWriter(path), os.pipe()
    writer.add(**next(steps_of(0)))
    if (child := os.fork()) == 0:
        try:
            with pytest.raises(ValueError, match="belongs to the process that made it"):
                record(writer, [5])
            writer.close()
            os.read(wait, 1)
            os._exit(0)
        finally:
            os._exit(1)
    writer.discard()
    writer.close()
    write(path, [1])
    os.write(release, b"x")
    assert os.waitpid(child, 0)[1] == 0
    assert numbers_in(path) == [1]


def test_a_writer_closes_after_its_process_has_forked(path):
    write(path, [0])
    with DatasetWriter(path) as writer:
        if (child := os.fork()) == 0:
            os._exit(0)
        os.waitpid(child, 0)
        record(writer, [1])
    assert numbers_in(path) == [0, 1]
