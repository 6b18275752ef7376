# What the Cython module uses of the C++ core.
cimport numpy as cnp
from libc.stdint cimport intptr_t, uint8_t, uint32_t


cdef extern from "support/bytes.hpp" namespace "fastframes" nogil:
    const size_t kMaxObservationBytes
    const size_t kMaxStack


cdef extern from "kernels/kernels.hpp" namespace "fastframes" nogil:
    cdef struct StackShape:
        size_t outer
        size_t count
        size_t inner

    cdef cppclass Kernels:
        const char* name
        void join(const uint8_t** frames, StackShape shape, uint8_t* stack) const
        uint32_t crc32c(uint32_t crc, const uint8_t* data, size_t size) const

    const Kernels& kernels()
    const Kernels* available_kernels(size_t index)
    void select_kernels(const char* name) except +


cdef extern from "records/lz4_key.hpp" namespace "fastframes" nogil:
    size_t lz4_compress(const uint8_t* frame, size_t size, uint8_t* block)
    bint lz4_can_hold(size_t block_size, size_t size)
    void lz4_decompress(const uint8_t* block, size_t length, uint8_t* frame, size_t size) except +


cdef extern from "codec/strided.hpp" namespace "fastframes" nogil:
    void copy_strided(const uint8_t* data, size_t dimensions, const intptr_t* shape,
                      const intptr_t* strides, size_t item_size, uint8_t* dense)


cdef extern from "output_arrays.hpp" namespace "fastframes":
    cdef cppclass OutputArrays:
        object make(cnp.PyArray_Descr* dtype, int dimensions, const cnp.npy_intp* shape)
