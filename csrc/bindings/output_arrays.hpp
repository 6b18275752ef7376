// NumPy arrays over recycled memory. Call with the GIL held: it is what guards the pools.
#pragma once

#include <Python.h>
#include <numpy/arrayobject.h>

#include <memory>
#include <new>

#include "support/block_pool.hpp"

namespace fastframes {

class OutputArrays {
 public:
  // A new, uninitialised array, or nullptr with a Python error set. A large one's memory returns
  // to the pool when the last view of it is gone, or to the system if the pool went first.
  PyObject* make(PyArray_Descr* dtype, int dimensions, const npy_intp* shape) noexcept {
    auto size = static_cast<double>(PyDataType_ELSIZE(dtype));
    for (int i = 0; i < dimensions; ++i) size *= static_cast<double>(shape[i]);
    if (size < BlockPool::kSmallest) return over(nullptr, dtype, dimensions, shape);
    std::unique_ptr<Loan> loan;
    try {
      if (size > 0x1p52) throw std::bad_alloc();
      if (!pool_) pool_ = std::make_shared<BlockPool>();
      loan.reset(new Loan{pool_->take(static_cast<size_t>(size)), pool_});
    } catch (const std::bad_alloc&) {
      char message[400];
      PyOS_snprintf(message, sizeof message, "cannot allocate %.0f bytes for the result", size);
      PyErr_SetString(PyExc_MemoryError, message);
      return nullptr;
    }
    PyObject* owner = PyCapsule_New(loan.get(), nullptr, end_loan);
    if (!owner) return nullptr;
    PyObject* array = over(loan.release()->block.data(), dtype, dimensions, shape);
    if (!array) {
      Py_DECREF(owner);
    } else if (PyArray_SetBaseObject(reinterpret_cast<PyArrayObject*>(array), owner) < 0) {
      Py_CLEAR(array);
    }
    return array;
  }

 private:
  struct Loan {
    Block block;
    std::weak_ptr<BlockPool> pool;
  };

  static void end_loan(PyObject* owner) {
    const std::unique_ptr<Loan> loan(static_cast<Loan*>(PyCapsule_GetPointer(owner, nullptr)));
    if (const auto pool = loan->pool.lock()) pool->give_back(std::move(loan->block));
  }

  static PyObject* over(void* data, PyArray_Descr* dtype, int dimensions, const npy_intp* shape) {
    Py_INCREF(dtype);
    return PyArray_NewFromDescr(&PyArray_Type, dtype, dimensions, shape, nullptr, data,
                                data ? NPY_ARRAY_CARRAY : 0, nullptr);
  }

  std::shared_ptr<BlockPool> pool_;
};

}  // namespace fastframes
