# A stack of shared frames, and its way back to an array.

cdef enum:
    PICKLE_VERSION = 1
    BULK_BYTES = 262144  # from here on, decoding releases the GIL


cdef struct Stored:
    const uint8_t* data
    size_t length


cdef OutputArrays outputs


cdef inline int decode_frame(Stored frame, uint8_t* to, size_t size) except -1 nogil:
    if frame.length == size:
        memcpy(to, frame.data, size)
    else:
        lz4_decompress(frame.data, frame.length, to, size)
    return 0


cdef inline Stored stored(Frame frame) noexcept:
    return Stored(bytes_of(frame.data), PyBytes_GET_SIZE(frame.data))


cdef int decode_stacks(const Stored* frames, size_t stacks, StackShape shape, const uint8_t** raw,
                       uint8_t* scratch, uint8_t* to) except -1 nogil:
    """`raw` and `scratch` have room for one stack's frames. Only interleaving needs them."""
    cdef size_t size = shape.outer * shape.inner
    cdef size_t i
    if shape.outer == 1:
        for i in range(stacks * shape.count):
            decode_frame(frames[i], to + i * size, size)
        return 0
    for _ in range(stacks):
        for i in range(shape.count):
            raw[i] = frames[i].data
            if frames[i].length != size:
                decode_frame(frames[i], scratch + i * size, size)
                raw[i] = scratch + i * size
        kernels().join(raw, shape, to)
        frames += shape.count
        to += shape.count * size
    return 0


cdef int decode(tuple frames, FrameType kind, size_t count, bint joined, cnp.ndarray out) except -1:
    """Fill `out` with stacks of `count` frames each."""
    cdef uint8_t* to = <uint8_t*>cnp.PyArray_DATA(out)
    cdef size_t total = len(frames)
    cdef size_t i
    if kind.nbytes == 0:
        return 0
    cdef bint bulk = total * kind.nbytes >= BULK_BYTES
    if not joined and not bulk:
        for i in range(total):
            decode_frame(stored(<Frame>frames[i]), to + i * kind.nbytes, kind.nbytes)
        return 0

    cdef StackShape shape = StackShape(1, count, kind.nbytes)
    cdef vector[const uint8_t*] raw
    cdef bytes scratch = b""
    if joined:
        shape.inner = kind.dims[kind.ndim - 1] * kind.dtype.itemsize
        shape.outer = kind.nbytes // shape.inner
        raw.resize(count)
        scratch = PyBytes_FromStringAndSize(NULL, count * kind.nbytes)
    cdef uint8_t* room = bytes_of(scratch)
    cdef list held = []
    cdef vector[Stored] sources
    sources.resize(total)
    for i in range(total):
        held.append((<Frame>frames[i]).data)
        sources[i] = stored(<Frame>frames[i])
    if not bulk:
        return decode_stacks(sources.data(), total // count, shape, raw.data(), room, to)
    with nogil:
        decode_stacks(sources.data(), total // count, shape, raw.data(), room, to)
    return 0


cdef int stack_dims(FrameType kind, Py_ssize_t count, bint joined, cnp.npy_intp* dims) noexcept:
    """Write a stack's shape to `dims` and return its length."""
    memcpy(dims + (not joined), kind.dims, kind.ndim * sizeof(cnp.npy_intp))
    if joined:
        dims[kind.ndim - 1] *= count
    else:
        dims[0] = count
    return kind.ndim + (not joined)


cdef cnp.ndarray output(FrameType kind, int ndim, cnp.npy_intp* dims, out):
    if out is None:
        return outputs.make(<cnp.PyArray_Descr*>kind.dtype, ndim, dims)
    if not cnp.PyArray_Check(out):
        raise TypeError(f"out must be a NumPy array, but is a {type(out).__name__}")
    cdef cnp.ndarray array = out
    if not (cnp.PyArray_NDIM(array) == ndim
            and memcmp(cnp.PyArray_DIMS(array), dims, ndim * sizeof(cnp.npy_intp)) == 0
            and cnp.PyArray_EquivTypes(array.descr, kind.dtype)):
        raise ValueError(
            f"out is {out.dtype} of shape {out.shape}, but the result is {kind.dtype} of shape "
            f"{tuple([dims[i] for i in range(ndim)])}"
        )
    if not cnp.PyArray_CHKFLAGS(array, cnp.NPY_ARRAY_C_CONTIGUOUS | cnp.NPY_ARRAY_WRITEABLE):
        raise ValueError("out must be writable and C-contiguous")
    return array


cdef cnp.ndarray to_array(tuple frames, FrameType kind, bint joined, out):
    cdef cnp.npy_intp dims[MAX_FRAME_DIMENSIONS + 1]
    cdef cnp.ndarray array = output(kind, stack_dims(kind, len(frames), joined, dims), dims, out)
    decode(frames, kind, len(frames), joined, array)
    return array


cdef bint joins_last_axis(cls, FrameType kind) except -1:
    cdef bint joined = cls._joins_last_axis
    if joined and kind.ndim == 0:
        raise ValueError("frames that are joined on their last axis need one, but have shape ()")
    return joined


cdef class Stack:
    # `help` and editors take the signature of a compiled class from the start of its docstring.
    """Stack(frames, compress=False)\n--\n\nThe native half of LazyFrames: a tuple of frames."""

    cdef tuple frames
    cdef FrameType kind
    cdef bint joined
    cdef readonly bint _compress

    _joins_last_axis = False

    def __init__(self, frames, compress=False):
        try:
            iterator = iter(frames)
        except TypeError:
            raise TypeError(
                f"frames must be a sequence of arrays, but is a {type(frames).__name__}"
            ) from None
        cdef bint compressed = bool(compress)
        cdef FrameType kind = None
        cdef cnp.ndarray array
        cdef list shared = []
        for frame in iterator:
            array = as_array(frame)
            if kind is None:
                kind = type_of(array)
            if not kind.describes(array):
                raise ValueError(f"frames[{len(shared)}] has {kind.mismatch(array)}")
            kind.check_count(len(shared) + 1)
            shared.append(shared_frame(array, compressed))
        if kind is None:
            raise ValueError("frames is empty, but a stack needs at least one frame")
        self.fill(tuple(shared), kind, joins_last_axis(type(self), kind), compressed)

    @cython.final
    cdef int fill(self, tuple frames, FrameType kind, bint joined, bint compress) except -1:
        if self.kind is not None:
            raise TypeError("LazyFrames is immutable")
        self.frames, self.kind, self.joined, self._compress = frames, kind, joined, compress
        return 0

    @cython.final
    cdef inline FrameType frame_type(self):
        if self.kind is None:
            raise TypeError("this LazyFrames has no frames: its __init__ was not called")
        return self.kind

    @property
    def shape(self):
        """The shape of the array that it stands for."""
        cdef cnp.npy_intp dims[MAX_FRAME_DIMENSIONS + 1]
        cdef int ndim = stack_dims(self.frame_type(), self._frame_count, self.joined, dims)
        return tuple([dims[i] for i in range(ndim)])

    @property
    def dtype(self):
        """The dtype of the frames."""
        return self.frame_type().dtype

    @property
    def _frame_shape(self):
        return self.frame_type().shape

    @property
    def _frame_count(self):
        return len(self._shared_frames)

    @property
    def _shared_frames(self):
        self.frame_type()
        return self.frames

    def __array__(self, dtype=None, copy=None):
        cdef FrameType kind = self.frame_type()
        array = to_array(self.frames, kind, self.joined, None)
        return array if dtype is None else array.astype(dtype, copy=False)

    def _frame(self, index):
        cdef FrameType kind = self.frame_type()
        if not -len(self.frames) <= index < len(self.frames):
            raise IndexError(
                f"index {index} is out of bounds for axis 0 with size {len(self.frames)}"
            )
        cdef cnp.ndarray array = output(kind, kind.ndim, kind.dims, None)
        decode((self.frames[index],), kind, 1, False, array)
        return array

    def __reduce__(self):
        arguments = (PICKLE_VERSION, type(self), self.frame_type(), self.frames, self._compress)
        return restore_stack, arguments, getattr(self, "__dict__", None) or None


cdef int check_pickled(version, FrameType kind, tuple frames) except -1:
    if version != PICKLE_VERSION:
        raise ValueError(
            f"these frames were pickled in format {version}, but this fastframes reads format "
            f"{PICKLE_VERSION}: upgrade it"
        )
    if kind is None and not frames:
        return 0
    for frame in frames:
        if kind is None or type(frame) is not Frame or (<Frame>frame).size != kind.nbytes:
            raise ValueError("pickled frames are damaged: they don't fit their shape")
    return kind.check_count(len(frames))


cdef inline Stack new_stack(cls):
    return Stack.__new__(cls)


def restore_stack(version, cls, FrameType kind not None, tuple frames not None, bint compress):
    check_pickled(version, kind, frames)
    cdef Stack restored = new_stack(cls)
    restored.fill(frames, kind, joins_last_axis(cls, kind), compress)
    return restored


def stack(lazy_frames, out=None):
    """Decode many `LazyFrames` into one array, in one call.

    Args:
        lazy_frames: An iterable of `LazyFrames` of one shape and dtype.
        out: A writable, C-contiguous array of the result's shape and dtype, to fill in place.

    Returns:
        An array with a new first axis, or `out`.

    Raises:
        TypeError: An item is not a `LazyFrames`.
        ValueError: There are no items, they differ in shape or dtype, or `out` does not fit.

    Example:
        >>> from fastframes import LazyFrames, stack
        >>> stack([LazyFrames([1, 2]), LazyFrames([2, 3])]).tolist()
        [[1, 2], [2, 3]]
    """
    cdef Stack first = None
    cdef Stack item
    cdef list frames = []
    cdef Py_ssize_t count = 0
    for candidate in lazy_frames:
        if not isinstance(candidate, Stack):
            raise TypeError(
                f"lazy_frames[{count}] must be a LazyFrames, but is a {type(candidate).__name__}"
            )
        item = candidate
        item.frame_type()
        if first is None:
            first = item
        elif item.joined != first.joined or len(item.frames) != len(first.frames) or (
            item.kind is not first.kind
            and (item.kind.shape != first.kind.shape or item.kind.dtype != first.kind.dtype)
        ):
            raise ValueError(
                f"lazy_frames[{count}] is a {type(item).__name__} of {item.dtype} and shape "
                f"{item.shape}, but the first is a {type(first).__name__} of {first.dtype} and "
                f"shape {first.shape}"
            )
        frames.extend(item.frames)
        count += 1
    if first is None:
        raise ValueError("lazy_frames is empty, but stack needs at least one LazyFrames")
    cdef tuple all_frames = tuple(frames)
    cdef cnp.npy_intp dims[MAX_FRAME_DIMENSIONS + 2]
    dims[0] = count
    cdef int ndim = 1 + stack_dims(first.kind, len(first.frames), first.joined, dims + 1)
    cdef cnp.ndarray array = output(first.kind, ndim, dims, out)
    decode(all_frames, first.kind, len(first.frames), first.joined, array)
    return array
