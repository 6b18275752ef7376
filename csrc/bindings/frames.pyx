# cython: language_level=3, auto_pickle=False, binding=False, autotestdict=False
# cython: embedsignature=True, embedsignature.format=clinic
"""The per-step objects behind LazyFrames and FrameDeque. The GIL guards all their state."""

cimport cython
cimport numpy as cnp
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize, PyBytes_GET_SIZE
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF, Py_REFCNT
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM
from libc.stdint cimport intptr_t, uint8_t
from libc.string cimport memcmp, memcpy
from libcpp.vector cimport vector

from native cimport *

import operator

import numpy as np

cnp.import_array()

MAX_STACK = kMaxStack
MAX_OBSERVATION_BYTES = kMaxObservationBytes
SIZE_LIMIT = f"{kMaxObservationBytes >> 20} MiB"  # for messages

include "frame.pxi"
include "stack.pxi"
include "deque.pxi"


def simd_level():
    return kernels().name.decode()


def simd_levels():
    levels = []
    while available_kernels(len(levels)) != NULL:
        levels.append(available_kernels(len(levels)).name.decode())
    return levels


def select_simd(bytes name not None):
    select_kernels(name)
