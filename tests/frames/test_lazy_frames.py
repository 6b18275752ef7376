"""LazyFrames acts like the array that it stands for."""

import operator
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from fastframes import LazyFrames
from tests.frames.helpers import JoinedFrames
from tests.support import DTYPES, STRIDINGS, assert_same, noise

DENSE = (np.arange(4 * 6 * 40).reshape(4, 6, 40) // 50 + 1).astype(np.uint8)


@pytest.fixture(params=[False, True], ids=["plain", "compressed"])
def lazy(request):
    return LazyFrames(list(DENSE), compress=request.param)


@pytest.mark.parametrize("dtype", [*DTYPES, ">i4", ">f8"])
@pytest.mark.parametrize("compress", [False, True])
def test_every_dtype_and_shape_comes_back_exactly(dtype, compress):
    rng = np.random.default_rng(0)
    for shape in [(), (0,), (1,), (3, 0, 2), (7,), (33, 17), (9, 9, 3)]:
        dense = noise(rng, (3, *shape), dtype)
        dense[1, ...] = 0
        lazy = LazyFrames([dense[i, ...] for i in range(3)], compress)
        assert_same(np.asarray(lazy), dense)
        for name in ("shape", "dtype", "ndim", "size", "itemsize", "nbytes"):
            assert getattr(lazy, name) == getattr(dense, name)
        assert len(lazy) == 3


@pytest.mark.parametrize("striding", STRIDINGS)
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32", "complex128"])
def test_strided_frames(striding, dtype, frames_simd):
    rng = np.random.default_rng(0)
    for shape in [(5,), (3, 21, 19), (4, 84, 84), (2, 67), (40, 30, 3), (2, 3, 4, 5)]:
        dense = noise(rng, (2, *shape), dtype)
        assert_same(LazyFrames([STRIDINGS[striding](frame) for frame in dense]), dense)


def test_broadcast_frames_lists_scalars_and_generators():
    row = np.arange(5)
    assert_same(LazyFrames([np.broadcast_to(row, (3, 5))]), np.tile(row, (1, 3, 1)))
    assert_same(LazyFrames([[1.5, 2.5], [3.5, 4.5]]), np.array([[1.5, 2.5], [3.5, 4.5]]))
    assert_same(LazyFrames([True, False]), np.array([True, False]))
    assert_same(LazyFrames(frame for frame in DENSE), DENSE)
    assert_same(LazyFrames(DENSE), DENSE)
    assert_same(LazyFrames([LazyFrames(DENSE)]), DENSE[None])


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32", "float64"])
@pytest.mark.parametrize("compress", [False, True])
def test_frames_joined_on_the_last_axis(dtype, compress, frames_simd):
    rng = np.random.default_rng(0)
    for k in (1, 2, 3, 4, 5, 8):
        for shape in [(3,), (1, 1), (63, 1), (84, 84, 1), (11, 13, 2), (21, 16, 3), (9, 4), (4, 0)]:
            frames = [
                noise(rng, shape, dtype) if i % 2 else np.ones(shape, dtype) for i in range(k)
            ]
            assert_same(JoinedFrames(frames, compress), np.concatenate(frames, axis=-1))


def test_channel_last_pixels_keep_their_order():
    joined = JoinedFrames([[[[1, 2, 3]]], [[[4, 5, 6]]]])
    assert joined.tolist() == [[[1, 2, 3, 4, 5, 6]]]


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(
    st.one_of(
        arrays.basic_indices(DENSE.shape, allow_newaxis=True),
        arrays.integer_array_indices(DENSE.shape),
    )
)
def test_generated_indices(index):
    assert_same(LazyFrames(DENSE, compress=True)[index], DENSE[index])


@pytest.mark.parametrize(
    "index",
    [
        *(0, -1, np.int8(2), np.uint64(3), np.array(1), (), None, True, False, np.True_),
        *([3, 0, 3], [], DENSE > 7, [True, False, False, True], (..., 0), (1, 2, 3), (1, ...)),
        *((1, slice(None), [0, 5]), (1, [0, 2], [1, 3]), (1, None, [0, 2]), (2, DENSE[0] > 2)),
        (0, True),
    ],
    ids=lambda index: type(index).__name__,
)
def test_unusual_indices(lazy, index):
    assert type(lazy[index]) is type(DENSE[index])
    assert_same(lazy[index], DENSE[index])


@pytest.mark.parametrize("index", [4, -5, 2**70, -(2**70), (0, 6), (0, 0, 0, 0), 1.0, "a", [4]])
def test_bad_indices(lazy, index):
    with pytest.raises(IndexError):
        lazy[index]


@pytest.mark.parametrize(
    "name",
    [
        *("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lshift", "rshift"),
        *("and_", "or_", "xor", "eq", "ne", "lt", "le", "gt", "ge"),
    ],
)
def test_binary_operators(lazy, name):
    apply = getattr(operator, name)
    for other in (3, np.int32(2), DENSE[::-1], DENSE[0, 0]):
        assert_same(apply(lazy, other), apply(DENSE, other))
        assert_same(apply(other, lazy), apply(other, DENSE))
    assert_same(apply(lazy, lazy), apply(DENSE, DENSE))


@pytest.mark.parametrize(
    "source",
    [
        *("x.astype(float)", "x / 255", "x[..., 0]", "-x", "+x", "~x", "abs(x)", "divmod(x, 3)"),
        *("x @ np.ones((40, 2))", "np.ones((2, 6)) @ x", "7 in x", "200 in x", "x.T", "x.copy()"),
        *("x.reshape(4, -1)", "x.reshape((-1,))", "x.transpose(1, 2, 0)", "x.swapaxes(0, 2)"),
        *("x.squeeze()", "x.flatten()", "x.ravel()", "x.tolist()", "x.tobytes()", "x.clip(2, 5)"),
        *("x.min()", "x.max(axis=0)", "x.sum(axis=(1, 2))", "x.mean()", "x.std()", "x.argmax()"),
        *("x.any()", "x.all()", "x.argmin(axis=1)", "list(x)", "list(reversed(x))"),
        *("np.sqrt(x)", "np.add(x, x, dtype=float)", "np.maximum.reduce(x)", "np.mean(x, axis=0)"),
        *("np.concatenate([x, x])", "np.stack([x, x])", "np.array([x, x])", "np.moveaxis(x, 0, 2)"),
        *("np.reshape(x, -1)", "np.transpose(x)", "np.expand_dims(x, 0)", "np.where(x > 3, x, 0)"),
        *("np.array(x, dtype=np.float32)", "np.array(x, copy=False)", "np.from_dlpack(x)"),
        *("np.ascontiguousarray(x)", "np.zeros_like(x)", "np.shape(x)"),
    ],
)
def test_expressions(lazy, source):
    assert_same(eval(source, {"np": np, "x": lazy}), eval(source, {"np": np, "x": DENSE}))


def test_torch_reads_it_through_dlpack(lazy):
    import torch

    for convert in (torch.as_tensor, torch.from_dlpack):
        tensor = convert(lazy)
        assert_same(tensor.numpy(), DENSE)
        tensor.zero_()
    assert_same(torch.as_tensor(lazy, dtype=torch.float32).numpy(), DENSE.astype(np.float32))


def test_it_is_as_ambiguous_and_unhashable_as_an_array(lazy):
    with pytest.raises(ValueError, match="ambiguous"):
        bool(lazy)
    with pytest.raises(TypeError, match="unhashable"):
        hash(lazy)


def test_nothing_changes_it(lazy):
    with pytest.raises(TypeError):
        lazy[0] = 0
    with pytest.raises(TypeError):
        np.add(lazy, 1, out=lazy)
    with pytest.raises(TypeError, match="immutable"):
        lazy.__init__([np.zeros(3)])
    for name in ("shape", "dtype", "anything"):
        with pytest.raises(AttributeError):
            setattr(lazy, name, None)
    alias = lazy
    alias += 1
    for result in (np.asarray(lazy), np.array(lazy, copy=False), lazy[0], lazy[1:], lazy.T):
        result[...] = 0
    assert_same(alias, DENSE + 1)
    assert_same(lazy, DENSE)


@pytest.mark.parametrize("compress", [False, True])
def test_it_copies_its_frames(compress):
    frames = DENSE.copy()
    lazy = LazyFrames(frames, compress)
    frames[...] = 0
    assert_same(lazy, DENSE)


@pytest.mark.parametrize(
    ("read", "frames"),
    [
        (lambda x: (x.shape, x.dtype, x.ndim, len(x), x.nbytes, repr(x)), 0),
        (lambda x: x[2], 1),
        (lambda x: x[-1, 3:9], 1),
        (np.asarray, 8),
    ],
    ids=["metadata", "frame", "part", "all"],
)
def test_reading_decodes_only_what_it_needs_and_keeps_nothing(read, frames):
    size = 10_000  # Small enough that NumPy allocates the result, where tracemalloc sees it.
    lazy = LazyFrames([np.full(size, i, np.uint8) for i in range(8)], compress=True)
    tracemalloc.start()
    try:
        read(lazy)
        kept, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak // size == frames
    assert kept < size / 2


def test_repr(lazy):
    assert repr(lazy) == "LazyFrames(shape=(4, 6, 40), dtype=uint8)"


@pytest.mark.parametrize(
    ("frames", "error", "message"),
    [
        ([], ValueError, "frames is empty"),
        (None, TypeError, "frames must be a sequence of arrays, but is a NoneType"),
        ([np.zeros(3), np.zeros(4)], ValueError, r"frames\[1\] has shape \(4,\).* has \(3,\)"),
        ([np.zeros(3), np.zeros(3, "f4")], ValueError, r"frames\[1\] has dtype float32.* float64"),
        (["text"], TypeError, "numeric or bool"),
        ([None], TypeError, "numeric or bool"),
        ([np.zeros(2, "i4,i4")], TypeError, "numeric or bool"),
        ([np.zeros(2, "M8[s]")], TypeError, "numeric or bool"),
        ([0] * 1025, ValueError, "1 to 1024 frames"),
        ([np.zeros((1,) * 31)], ValueError, "31 dimensions"),
        ([np.broadcast_to(np.uint8(0), 2**28 + 1)], ValueError, "256 MiB"),
        ([np.broadcast_to(np.uint8(0), (2**31, 2**31))], ValueError, "256 MiB"),
    ],
)
def test_bad_frames_are_refused_by_name(frames, error, message):
    with pytest.raises(error, match=message):
        LazyFrames(frames)


def test_the_largest_stack_and_an_endless_one():
    assert_same(LazyFrames(range(1024)), np.arange(1024))
    with pytest.raises(ValueError, match="1 to 1024 frames"):
        LazyFrames(iter(int, 1))
