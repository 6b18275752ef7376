# One frame: its type, its bytes, and the search for an equal one.

cdef enum:
    MAX_FRAME_DIMENSIONS = 30  # NumPy 1 allows 32, and a batch of stacks adds two
    RECENT_SLOTS = 8192


@cython.final
@cython.no_gc
cdef class FrameType:
    """The shape and dtype that the frames of a stack have in common."""

    cdef readonly cnp.dtype dtype
    cdef readonly tuple shape
    cdef int ndim
    cdef cnp.npy_intp dims[MAX_FRAME_DIMENSIONS]
    cdef size_t nbytes

    def __cinit__(self, dtype, tuple shape not None):
        self.dtype = np.dtype(dtype)
        if self.dtype.kind not in "biufc":
            raise TypeError(f"a frame must be a numeric or bool array, but its dtype is {dtype}")
        if len(shape) > MAX_FRAME_DIMENSIONS:
            raise ValueError(
                f"a frame has {len(shape)} dimensions, but the limit is {MAX_FRAME_DIMENSIONS}"
            )
        self.shape = tuple([operator.index(length) for length in shape])
        self.ndim = len(shape)
        nbytes = <object>self.dtype.itemsize
        for i, length in enumerate(self.shape):
            if not 0 <= length < 2**48:  # Beside an empty axis, a side could overflow when joined.
                raise ValueError(f"a frame cannot have shape {shape}")
            self.dims[i] = length
            nbytes *= length
        if nbytes > kMaxObservationBytes:
            raise ValueError(
                f"a frame has {nbytes:,} bytes, but an observation's limit is {SIZE_LIMIT}"
            )
        self.nbytes = nbytes

    cdef bint describes(self, cnp.ndarray array) noexcept:
        if cnp.PyArray_NDIM(array) != self.ndim:
            return False
        cdef int i
        for i in range(self.ndim):
            if cnp.PyArray_DIM(array, i) != self.dims[i]:
                return False
        return array.descr is self.dtype or cnp.PyArray_EquivTypes(array.descr, self.dtype)

    cdef int check_count(self, Py_ssize_t count) except -1:
        if not 1 <= count <= <Py_ssize_t>kMaxStack:
            raise ValueError(f"a stack holds 1 to {kMaxStack} frames, but got {count}")
        if count * self.nbytes > kMaxObservationBytes:
            raise ValueError(
                f"{count} frames of shape {self.shape} have {count * self.nbytes:,} bytes, "
                f"but an observation's limit is {SIZE_LIMIT}"
            )
        return 0

    cdef str mismatch(self, cnp.ndarray array):
        shape = (<object>array).shape
        if shape != self.shape:
            return f"shape {shape}, but the first has {self.shape}"
        return f"dtype {array.dtype}, but the first has {self.dtype}"

    def __reduce__(self):
        return FrameType, (self.dtype.str, self.shape)


cdef FrameType last_type = FrameType(np.uint8, ())


cdef FrameType type_of(cnp.ndarray array):
    global last_type
    cdef FrameType found = last_type
    if not found.describes(array):
        found = last_type = FrameType(array.dtype, (<object>array).shape)
    return found


cdef inline cnp.ndarray as_array(frame):
    return frame if cnp.PyArray_CheckExact(frame) else cnp.PyArray_FROM_OF(frame, cnp.NPY_ARRAY_ENSUREARRAY)


cdef inline uint8_t* bytes_of(bytes data) noexcept:
    return <uint8_t*>PyBytes_AS_STRING(data)


cdef bytes copy_of(cnp.ndarray array):
    cdef bytes data = PyBytes_FromStringAndSize(NULL, cnp.PyArray_NBYTES(array))
    copy_strided(<uint8_t*>cnp.PyArray_DATA(array), cnp.PyArray_NDIM(array),
                 <intptr_t*>cnp.PyArray_DIMS(array), <intptr_t*>cnp.PyArray_STRIDES(array),
                 cnp.PyArray_ITEMSIZE(array), bytes_of(data))
    return data


cdef size_t compression_count = 0

# Live frames that the LazyFrames constructor made, by a hash of their bytes. It owns none of them.
cdef PyObject* recent[RECENT_SLOTS]


@cython.final
@cython.no_gc
cdef class Frame:
    """One frame's bytes, shared by every stack that has it.

    `data` is an LZ4 block if it is shorter than `size`. Compressing swaps it for another bytes
    object, so a reader without the GIL is safe while it holds the one that it started with.
    """

    cdef readonly bytes data
    cdef size_t size
    cdef bint wants_compression
    cdef int recent_slot

    def __cinit__(self):
        self.data = b""

    def __dealloc__(self):
        if recent[self.recent_slot] == <PyObject*>self:
            recent[self.recent_slot] = NULL

    cdef int compress(self) except -1:
        global compression_count
        if not self.wants_compression:
            return 0
        cdef bytes block = PyBytes_FromStringAndSize(NULL, self.size)
        cdef size_t length = lz4_compress(bytes_of(self.data), self.size, bytes_of(block))
        if length:
            self.data = block[:length]
        self.wants_compression = False
        compression_count += 1
        return 0

    cdef bint equals(self, bytes raw) except -1:
        cdef bytes mine = self.data
        if self.size != <size_t>len(raw):
            return False
        if <size_t>len(mine) != self.size:
            mine = PyBytes_FromStringAndSize(NULL, self.size)
            lz4_decompress(bytes_of(self.data), len(self.data), bytes_of(mine), self.size)
        return memcmp(bytes_of(mine), bytes_of(raw), self.size) == 0

    def __reduce__(self):
        self.compress()
        return restore_frame, (self.size, self.data)

    def __deepcopy__(self, memo):
        return self


cdef inline Frame new_frame(bytes data, size_t size, bint compress):
    cdef Frame frame = Frame.__new__(Frame)
    frame.data = data
    frame.size = size
    frame.wants_compression = compress
    return frame


cdef Frame shared_frame(cnp.ndarray array, bint compress):
    """A recent frame with the bytes of `array`, or else a new one."""
    cdef bytes raw = copy_of(array)
    cdef size_t size = len(raw)
    # Odd slots hold the frames that are to be compressed.
    cdef int slot = (kernels().crc32c(0, bytes_of(raw), size) * 2 + compress) % RECENT_SLOTS
    cdef Frame frame
    if recent[slot] != NULL:
        frame = <Frame>recent[slot]
        if frame.equals(raw):
            return frame
    frame = new_frame(raw, size, compress)
    frame.compress()
    frame.recent_slot = slot
    recent[slot] = <PyObject*>frame
    return frame


def restore_frame(size_t size, bytes data not None):
    if <size_t>len(data) != size and not lz4_can_hold(len(data), size):
        raise ValueError(f"a pickled frame is damaged: {len(data)} bytes cannot hold {size}")
    return new_frame(data, size, False)


def compressions():
    """How many frames have been through LZ4."""
    return compression_count
