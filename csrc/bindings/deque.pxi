# The sliding window of frames.

cdef enum:
    # How many steps a frame waits, after leaving the window, before it is compressed. An agent's
    # own `obs` and `next_obs` hold on to it for a step or two, and that alone should cost nothing.
    GRACE_STEPS = 3


@cython.no_gc_clear
cdef class Deque:
    """Deque(maxlen, compress=True)\n--\n\nThe native half of FrameDeque."""

    cdef tuple window  # shared with the newest stack, so never changed in place
    cdef list leaving  # a ring of frames that have left the window
    cdef size_t next_leaving
    cdef FrameType kind
    cdef object stack_type
    cdef bint joined
    cdef readonly Py_ssize_t _maxlen
    cdef readonly bint _compress

    def __cinit__(self):
        self.window = ()
        self.leaving = [None] * GRACE_STEPS
        self._maxlen = 1
        self.stack_type = Stack

    def __init__(self, maxlen, compress=True):
        try:
            count = operator.index(maxlen)
        except TypeError:
            raise TypeError(f"maxlen must be an integer, but is {maxlen!r}") from None
        if not 1 <= count <= kMaxStack:
            raise ValueError(f"maxlen must be from 1 to {kMaxStack}, but is {count}")
        cdef bint compressed = bool(compress)
        stack_type = type(self)._stack_type
        if self.window:
            raise TypeError("this FrameDeque is already in use")
        self._maxlen, self._compress, self.stack_type = count, compressed, stack_type

    def __dealloc__(self):
        cdef int i
        if self.window is None or self.leaving is None:
            return
        try:
            self.replace_window(())
            for i in range(GRACE_STEPS):
                self.retire(None)
        except MemoryError:
            pass

    @cython.final
    cdef int retire(self, Frame frame) except -1:
        oldest = self.leaving[self.next_leaving]
        self.leaving[self.next_leaving] = frame
        self.next_leaving = (self.next_leaving + 1) % GRACE_STEPS
        if oldest is not None and Py_REFCNT(oldest) > 1:
            try:
                (<Frame>oldest).compress()
            except MemoryError:  # It is as readable uncompressed, and the step has succeeded.
                pass
        return 0

    @cython.final
    cdef int replace_window(self, tuple window) except -1:
        cdef list frames = list(self.window) if self._compress else []
        self.window = window
        while frames:
            frame = frames.pop(0)
            if not frames or frames[0] is not frame:
                self.retire(frame)
        return 0

    @cython.final
    cdef int start(self, cnp.ndarray array, Py_ssize_t copies) except -1:
        cdef FrameType kind = type_of(array)
        kind.check_count(self._maxlen)
        cdef bint joined = joins_last_axis(self.stack_type, kind)
        if not kind.describes(array):
            raise ValueError("frame changed its shape during the call")
        cdef tuple window = (new_frame(copy_of(array), kind.nbytes, self._compress),) * copies
        self.replace_window(window)
        self.window, self.kind, self.joined = window, kind, joined
        return 0

    @cython.final
    cdef int push(self, frame) except -1:
        cdef cnp.ndarray array = as_array(frame)
        # Creating a tuple can run the garbage collector, and so other threads. Work on one
        # consistent view of the state, and put all of it back.
        cdef tuple old = self.window
        cdef FrameType kind = self.kind
        cdef bint joined = self.joined
        if kind is None:
            return self.start(array, 1)
        if not kind.describes(array):
            raise ValueError(f"frame has {kind.mismatch(array)}")
        cdef Frame newest = new_frame(copy_of(array), kind.nbytes, self._compress)
        cdef Py_ssize_t dropped = len(old) >= self._maxlen
        cdef Py_ssize_t kept = len(old) - dropped
        cdef tuple window = PyTuple_New(kept + 1)
        cdef Py_ssize_t i
        for i in range(kept + 1):
            item = old[i + dropped] if i < kept else newest
            Py_INCREF(item)
            PyTuple_SET_ITEM(window, i, item)
        self.window, self.kind, self.joined = window, kind, joined
        if dropped and self._compress and old[0] is not window[0]:
            self.retire(old[0])
        return 0

    @cython.final
    cdef inline int require_frames(self) except -1:
        if self.kind is None:
            raise ValueError("the FrameDeque is empty: call reset or append first")
        return 0

    @cython.final
    cdef Stack snapshot(self):
        self.require_frames()
        cdef Stack result = new_stack(self.stack_type)
        result.fill(self.window, self.kind, self.joined, self._compress)
        return result

    def __len__(self):
        return len(self.window)

    def reset(self, frame):
        """Fill the deque with one frame, as at the start of an episode.

        Args:
            frame: An array or a scalar, which is copied. It fixes the shape and dtype.

        Raises:
            TypeError: The frame is not numeric or bool.
            ValueError: A full stack would take over 256 MiB.
        """
        self.start(as_array(frame), self._maxlen)

    def append(self, frame):
        """Add a frame. A full deque drops its oldest, and any other grows by one.

        Args:
            frame: An array or a scalar, which is copied.

        Raises:
            TypeError: The frame is not numeric or bool.
            ValueError: Its shape or dtype differs from that of the frames held.
        """
        self.push(frame)

    def stack(self):
        """Take the frames that are held now. Nothing is copied.

        Returns:
            `LazyFrames`, with the oldest frame first. Later calls never change it.

        Raises:
            ValueError: No frame has been added.
        """
        return self.snapshot()

    def _push(self, frame):
        self.push(frame)
        return self.snapshot()

    def _push_array(self, frame):
        self.push(frame)
        return self.window_array(None)

    def _array(self, out=None):
        self.require_frames()
        return self.window_array(out)

    @cython.final
    cdef cnp.ndarray window_array(self, out):
        cdef tuple window = self.window
        cdef FrameType kind = self.kind
        return to_array(window, kind, self.joined, out)

    def __reduce__(self):
        arguments = (PICKLE_VERSION, type(self), self._maxlen, self._compress, self.kind, self.window)
        return restore_deque, arguments, getattr(self, "__dict__", None) or None


def restore_deque(version, cls, maxlen, compress, FrameType kind, tuple window not None):
    check_pickled(version, kind, window)
    cdef Deque restored = Deque.__new__(cls)
    Deque.__init__(restored, maxlen, compress)
    if len(window) > restored._maxlen:
        raise ValueError("a pickled FrameDeque is damaged: it holds more frames than maxlen")
    if kind is not None:
        kind.check_count(restored._maxlen)
        restored.joined = joins_last_axis(restored.stack_type, kind)
        restored.window, restored.kind = window, kind
    return restored
