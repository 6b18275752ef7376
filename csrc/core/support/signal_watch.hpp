#pragma once

#include <stdexcept>

namespace fastframes {

struct Interrupted : std::runtime_error {
  Interrupted() : std::runtime_error("a signal arrived, and the call changed nothing") {}
};

// Lets a long call give up when a signal arrives. Python can't be asked, since whoever holds a
// buffer's mutex must not wait for the GIL. But it writes a byte to a pipe for each signal.
struct SignalWatch {
  int pipe = -1;  // the end to read from, or -1 to watch nothing
  unsigned steps = 0;

  // Throws Interrupted if the pipe has a byte. It takes a system call, and leaves the byte there.
  void check() const;
  // For each small step of a long loop.
  void check_now_and_then() {
    if (++steps % 65536 == 0) check();
  }
};

}  // namespace fastframes
