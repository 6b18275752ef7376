"""The same seed and calls give the same batches, whatever runs them."""

import hashlib
import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

from fastframes import PrioritizedReplayBuffer, ReplayBuffer
from fastframes._frames import _core
from tests.replay.checks import assert_batch, everything, fields_of
from tests.replay.model import each
from tests.replay.sources import Field, add_episode, fill, stacks_of
from tests.support import STRIDINGS, in_subprocess


def digest_batches(buffer, digest):
    for batch in (buffer.sample(200), buffer.sample_sequences(9, 17, boundary="pad")):
        each(lambda array: digest.update(array.tobytes()), fields_of(batch))


def report_digests(folder):
    """Write buffers with this process's kernels, and read those that other kernels wrote."""
    folder, digest = Path(folder), hashlib.sha256()
    frames = np.load(folder / "frames.npy")
    for layout, codec in itertools.product(["k,H,W", "H,W,k"], ["delta", "lz4"]):
        buffer, stacks = (
            PrioritizedReplayBuffer(150, codec=codec, seed=0),
            stacks_of(frames, layout),
        )
        add_episode(buffer, [STRIDINGS["rotated"](stack) for stack in stacks[:100]])
        add_episode(buffer, stacks[99:])
        assert_batch(everything(buffer), {"obs": stacks[-151:-1], "next_obs": stacks[-150:]})
        path = folder / f"{layout} {codec}"
        if not path.exists():
            buffer.save(path)
        digest_batches(ReplayBuffer.load(path), digest)
        digest_batches(buffer, digest)
        digest.update(str(buffer.stats()["bytes"]["frames"]).encode())
    for layout, dtype, k in itertools.product(["H,W,k", "H,W,k*C"], ["u1", "u2", "f4"], [2, 3, 4]):
        buffer = ReplayBuffer(40, seed=0)
        rows = fill(buffer, 40, Field(layout, k, (9, 37), dtype, "stripes"))
        assert_batch(everything(buffer), rows)
    print(json.dumps([buffer.stats()["simd"], _core.simd_level(), digest.hexdigest()]))


@pytest.mark.long
def test_every_simd_level_gives_the_same_batches_and_reads_the_same_files(atari_frames, tmp_path):
    np.save(tmp_path / "frames.npy", atari_frames("BeamRider")[200:])
    digests = set()
    for level in _core.simd_levels():
        output = in_subprocess(report_digests, str(tmp_path), env={"FASTFRAMES_SIMD": level})
        *used, digest = json.loads(output)
        assert used == [level, level]
        digests.add(digest)
    assert len(digests) == 1


def test_the_build_has_the_simd_levels_of_this_cpu():
    """Without this, a build with only the portable kernels would pass every test of the others."""
    flags = set(Path("/proc/cpuinfo").read_text().split())
    needs = {
        "avx512": {"avx512bw", "avx512_vbmi2", "avx512_vpopcntdq", "gfni", "vpclmulqdq"},
        "avx2": {"avx2", "bmi2"},
        "neon": {"asimd", "crc32"},
        "portable": set(),
    }
    assert list(_core.simd_levels()) == [level for level in needs if needs[level] <= flags]


def test_a_simd_level_that_the_cpu_lacks_is_refused():
    done = subprocess.run(
        [sys.executable, "-c", "import fastframes"],
        env={**os.environ, "FASTFRAMES_SIMD": "mmx"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    assert "FASTFRAMES_SIMD is 'mmx'" in done.stderr and "portable" in done.stderr


def test_every_thread_count_gives_the_same_batches(either_class, atari_frames):
    stacks, digests = stacks_of(atari_frames("BeamRider")), set()
    for threads in (1, 2, 7, None):
        buffer, digest = either_class(300, n_step=3, threads=threads, seed=5), hashlib.sha256()
        add_episode(buffer, stacks)
        digest_batches(buffer, digest)
        digests.add(digest.digest())
    assert len(digests) == 1


def count_threads(threads, cpus):
    """The pool keeps its threads, so each count needs a process of its own."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cpus])
    before = psutil.Process().num_threads()
    buffer = ReplayBuffer(100, threads=threads)
    fill(buffer, 100, Field(size=(84, 84)))
    buffer.sample(1024)
    print(psutil.Process().num_threads() - before)


# The calling thread is one of `threads`. The last case needs a machine with two CPUs.
@pytest.mark.parametrize(
    ("threads", "cpus", "started"), [(1, 2, 0), (3, 1, 2), (None, 1, 0), (None, 2, 1)]
)
def test_threads_follow_the_argument_or_the_cpu_affinity(threads, cpus, started):
    assert int(in_subprocess(count_threads, threads, cpus)) == started


@pytest.fixture
def draws(either_class):
    def draw(seed, reseed=None):
        buffer = either_class(100, seed=seed)
        add_episode(buffer, range(101))
        if reseed is not None:
            buffer.sample(3)
            buffer.seed(reseed)
        return buffer.sample(50).ids.tolist()

    return draw


def test_seeds(draws):
    assert draws(1) == draws(1) == draws(2, reseed=1) == draws(None, reseed=1)
    assert draws(1) != draws(2)
    assert draws(None) != draws(None)


def test_numpy_s_global_generator_is_left_alone(draws):
    before = np.random.get_state()[1:3]
    draws(None)
    np.testing.assert_equal(np.random.get_state()[1:3], before)
