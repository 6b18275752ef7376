"""Helpers shared by the tests of frames, replay and the commands."""

import contextlib
import os
import resource
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import psutil

ROOT = Path(__file__).parent.parent
MIB = 2**20

DTYPES = [
    *("bool", "uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64"),
    *("float16", "float32", "float64", "longdouble", "complex64", "complex128"),
]


def assert_same(actual, expected, where="value"):
    """The same structure, dtypes, shapes and bytes: NaN equals itself, and 0.0 is not -0.0."""
    if isinstance(expected, dict):
        assert isinstance(actual, dict), where
        assert actual.keys() == expected.keys(), where
        for key in expected:
            assert_same(actual[key], expected[key], f"{where}[{key!r}]")
    elif isinstance(expected, tuple):
        assert isinstance(actual, tuple), where
        assert_same(dict(enumerate(actual)), dict(enumerate(expected)), where)
    elif expected is None:
        assert actual is None, where
    else:
        actual, expected = np.asarray(actual), np.asarray(expected)
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), where
        content = np.ndarray.tolist if actual.dtype == object else np.ndarray.tobytes
        if content(actual) != content(expected):
            raise AssertionError(f"{where} is\n{actual}\nbut should be\n{expected}")


def noise(rng, shape, dtype="uint8"):
    """Random bits, so floats include NaNs with payloads, infinities and subnormals."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype.char == "g":  # Its padding bytes are not part of the value.
        values = np.zeros(shape, dtype)
        np.add(values, rng.standard_normal(shape), out=values)
        return values
    count = int(np.prod(shape, dtype=np.int64))
    return np.frombuffer(bytearray(rng.bytes(count * dtype.itemsize)), dtype).reshape(shape)


def _every_other(array):
    wide = np.zeros((*array.shape, 2), array.dtype)
    wide[..., 1] = array
    return wide[..., 1]


def _unaligned(array):
    moved = np.frombuffer(bytearray(b"\0" + array.tobytes()), array.dtype, offset=1)
    return moved.reshape(array.shape)


def _rotated(array):
    """The first axis has the smallest stride, as in Stable-Baselines3's Atari input."""
    return np.moveaxis(np.moveaxis(array, 0, -1).copy(), -1, 0) if array.ndim else array.copy()


# Each gives a new array with the same content and another layout in memory.
STRIDINGS = {
    "contiguous": lambda array: array.copy(),
    "fortran": lambda array: array.copy(order="F"),
    "reversed": lambda array: np.flip(np.flip(array).copy()) if array.ndim else array.copy(),
    "every_other": _every_other,
    "unaligned": _unaligned,
    "rotated": _rotated,
}


def python(*arguments, env=None, cwd=ROOT, timeout=120):
    """Run a fresh interpreter, which must succeed, and return its output."""
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env={**os.environ, "OPENBLAS_NUM_THREADS": "1", **(env or {})},
        cwd=cwd,
        timeout=timeout,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, f"{done.stdout[-500:]}\n{done.stderr}"
    return done.stdout


def in_subprocess(function, *arguments, **options):
    """Call a test module's function, with literal arguments, in a process of its own."""
    name = function.__name__
    source = f"from {function.__module__} import {name}; {name}(*{arguments!r})"
    return python("-X", "faulthandler", "-c", source, **options)


def at_first_fsync(action):
    """Inside the block, `action` runs while a finished file waits for the disk."""
    fsync = os.fsync

    def first(descriptor):
        os.fsync = fsync
        action()
        fsync(descriptor)

    return mock.patch("os.fsync", first)


def resident_bytes():
    return psutil.Process().memory_info().rss


@contextlib.contextmanager
def limited(kind, amount):
    before = resource.getrlimit(kind)
    resource.setrlimit(kind, (amount, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(kind, before)


def spare_memory(nbytes):
    """Inside the block, allocations fail once the process has grown by `nbytes`."""
    return limited(resource.RLIMIT_AS, psutil.Process().memory_info().vms + nbytes)
