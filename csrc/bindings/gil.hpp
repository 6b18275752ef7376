// Giving up the GIL and taking it back.
#pragma once

#include <pybind11/pybind11.h>

#include <chrono>
#include <mutex>
#include <thread>

namespace fastframes {

namespace py = pybind11;

// Before Python 3.14, a daemon thread that asks for the GIL during shutdown is ended by unwinding
// its stack. That would run destructors without the GIL, or abort. This stops it for good instead.
template <class Call>
PYBIND11_NOINLINE PyObject* stall_at_shutdown(Call call) {
  struct Guard {
    bool unwinding = true;
    ~Guard() {
      while (unwinding) std::this_thread::sleep_for(std::chrono::hours(1));
    }
  } guard;
  PyObject* result = call();
  guard.unwinding = false;
  return result;
}

template <class... Arguments>
py::object call_python(py::handle function, Arguments&&... arguments) {
  const py::tuple all = py::make_tuple(std::forward<Arguments>(arguments)...);
  PyObject* result =
      stall_at_shutdown([&] { return PyObject_CallObject(function.ptr(), all.ptr()); });
  if (!result) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

// Runs `work`, without the GIL if it is bulk work.
template <class Work>
auto without_gil(bool bulk, Work work) {
  if (!bulk) return work();
  struct Released {
    PyThreadState* state = PyEval_SaveThread();
    ~Released() {
      stall_at_shutdown([&]() -> PyObject* { return PyEval_RestoreThread(state), nullptr; });
    }
  } released;
  return work();
}

// Runs `work` under `mutex`. It keeps the GIL for short work, since getting it back from a busy
// thread takes milliseconds. It never waits for the GIL while it has the mutex.
template <class Work>
auto under_lock(std::mutex& mutex, bool bulk, Work work) {
  if (!bulk) {
    if (const std::unique_lock lock{mutex, std::try_to_lock}) return work();
  }
  return without_gil(true, [&] {
    const std::lock_guard lock(mutex);
    return work();
  });
}

}  // namespace fastframes
