"""Shards that die or hang."""

import contextlib
import os
import signal

import numpy as np
import pytest
import ray

from fastframes import ReplayBuffer, TransitionWriter
from fastframes.distributed import ShardedReplayBuffer
from fastframes.distributed._snapshots import Snapshots

from .helpers import eventually, inside, node_of, packet, pid_of


def seen(buffer, size=2000):
    return set(buffer.sample(size).action.tolist())


def restarts(buffer):
    return buffer.stats()["restarts"]


@contextlib.contextmanager
def frozen(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def test_a_killed_shard_returns_with_its_snapshot_and_reports_the_rest(cluster, tmp_path, caplog):
    writer = TransitionWriter()
    with ShardedReplayBuffer(200, alpha=1, snapshots=tmp_path, snapshot_every=1e6) as buffer:
        buffer.ingest(packet(range(100, 110)), shard=0)
        saved = packet(range(10), writer)
        kept = buffer.ingest(saved, shard=1)
        buffer.snapshot()
        # Through another handle, so that only the shard's files know of these.
        unsaved = packet(range(10, 17), writer)
        stale = ray.get(ray.remote(lambda b: b.ingest(unsaved, shard=1)).remote(buffer))

        os.kill(pid_of(buffer, 1), signal.SIGKILL)
        assert seen(buffer) >= set(range(100, 110))
        # The writer waits for the restart. These steps get the shard's own ids of the lost ones.
        fresh = buffer.ingest(packet(range(20, 27), writer), shard=1)
        assert not buffer.ingest(saved, shard=1).size
        eventually(lambda: len(buffer) == 27)
        stats = buffer.stats()
        assert (stats["restarts"], stats["lost"], stats["shards"][0]["lost"]) == (1, 7, 0)
        assert "shard 1 restarted and lost 7 transitions" in caplog.text

        buffer.update_priorities(np.r_[kept, stale], 0)
        assert seen(buffer, 2001) == {*range(10), *range(20, 27), *range(100, 110)}
        buffer.update_priorities(fresh, 0)
        assert seen(buffer, 2002) == {*range(10), *range(100, 110)}

    with pytest.raises(ValueError, match="holds snapshots of 2"):
        ShardedReplayBuffer(200, shards=1, alpha=1, snapshots=tmp_path)
    with ShardedReplayBuffer(200, alpha=1, snapshots=tmp_path) as reopened:
        assert seen(reopened) == {*range(10), *range(100, 110)}
        assert (len(reopened), reopened.stats()["lost"]) == (27, 0)


def test_a_shard_saves_by_itself_and_outlives_a_damaged_snapshot(cluster, tmp_path, caplog):
    file = tmp_path / "shard-0-of-1.ffrb"
    with ShardedReplayBuffer(100, shards=1, snapshots=tmp_path, snapshot_every=0.05) as buffer:
        buffer.ingest(packet(range(10)))
        eventually(file.exists)
        os.kill(pid_of(buffer, 0), signal.SIGKILL)
        assert seen(buffer) == set(range(10)), "with no shard up, sampling waits"

        file.write_bytes(file.read_bytes()[:-1])
        os.kill(pid_of(buffer, 0), signal.SIGKILL)
        eventually(lambda: restarts(buffer) == 2)
        assert (len(buffer), buffer.stats()["lost"]) == (0, 10)
        assert f"shard 0: the file {str(file)!r}" in caplog.text
        assert file.with_suffix(".damaged").exists()


def test_snapshots_keep_their_options_and_their_format(tmp_path):
    (tmp_path / "shard-0-of-1.count").write_bytes(b"FFCOUNT1\x01\x02\0\0\0\0\0\0")
    files = Snapshots(tmp_path, 0, 1)
    assert files.read_count() == 513
    ReplayBuffer(10).save(files.path)
    with pytest.raises(ValueError, match="has capacity 10, but its shard has 20"):
        files.load(ReplayBuffer(20))


def test_every_damaged_snapshot_is_kept(tmp_path):
    files = Snapshots(tmp_path, 0, 1)
    for text in "first", "second":
        files.path.write_text(text)
        files.set_aside()
    assert {file.read_text() for file in tmp_path.glob("*.damaged*")} == {"first", "second"}


@pytest.mark.release
def test_two_buffers_cannot_share_a_folder(cluster, tmp_path):
    with ShardedReplayBuffer(10, shards=1, snapshots=tmp_path) as buffer:
        buffer.ingest(packet(range(3)))
        with pytest.raises(ValueError, match="another buffer keeps its snapshots in"):
            ShardedReplayBuffer(10, shards=1, snapshots=tmp_path)
    assert len(ReplayBuffer.load(tmp_path / "shard-0-of-1.ffrb")) == 3


@pytest.mark.release
def test_a_dead_nodes_shard_starts_on_another(cluster):
    node = cluster.add_node()
    with ShardedReplayBuffer(300, shards=3) as buffer:
        (doomed,) = (shard for shard in range(3) if node_of(buffer, shard) == node.node_id)
        for shard in range(3):
            buffer.ingest(packet([shard] * 5), shard=shard)
        assert seen(buffer) == seen(buffer) == {0, 1, 2}
        cluster.remove_node(node, allow_graceful=False)
        eventually(lambda: seen(buffer) == {0, 1, 2} - {doomed})
        buffer.ingest(packet([7] * 5), shard=doomed)
        eventually(lambda: 7 in seen(buffer))
        assert (restarts(buffer), buffer.stats()["lost"]) == (1, 5)


def test_nothing_queues_behind_a_shard_that_hangs(cluster):
    def count_calls(shard):
        shard.calls = calls = []
        status = shard._status
        shard._status = lambda: calls.append(1) or status()

    with ShardedReplayBuffer(1000, alpha=1, prefetch=4) as buffer:
        buffer.ingest(packet([0] * 5), shard=0)
        ids = buffer.ingest(packet([1] * 5), shard=1)
        inside(buffer, 1, count_calls)
        held = packet([2] * 5)
        link = buffer._links[1]
        with frozen(pid_of(buffer, 1)):
            link.timeout = 0.1
            for each in held, held, packet([3] * 5):
                with pytest.raises(TimeoutError, match="shard 1"):
                    buffer.ingest(each, shard=1)
            for _ in range(100):
                buffer.update_priorities(ids, 1)
            for _ in range(50):
                assert seen(buffer, 100) == {0}
            assert [shard["up"] for shard in buffer.stats()["shards"]] == [True, False]
            link.timeout = 120
        # A packet, the updates that may be unanswered, and the question whether it is back.
        assert inside(buffer, 1, lambda shard: len(shard.calls)) == 1 + 16 + 1
        assert not buffer.ingest(held, shard=1).size
        eventually(lambda: seen(buffer) == {0, 1, 2})
        assert restarts(buffer) == 0

        other = ray.get(ray.put(buffer))
    with pytest.raises(ConnectionError, match="the buffer was closed"):
        eventually(lambda: not other.sample(1))
