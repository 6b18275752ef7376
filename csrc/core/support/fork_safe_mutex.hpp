#pragma once

#include <mutex>

namespace fastframes {

// A mutex that fork() waits for, so a child never inherits it locked or its data half changed.
// Python forks with the GIL held: whoever holds one of these must not wait for the GIL, and must
// not make or destroy another.
class ForkSafeMutex : public std::mutex {
 public:
  ForkSafeMutex();
  ~ForkSafeMutex();
};

}  // namespace fastframes
