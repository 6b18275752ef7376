#include "support/signal_watch.hpp"

#ifndef _WIN32
#include <poll.h>
#endif

namespace fastframes {

void SignalWatch::check() const {
#ifndef _WIN32
  pollfd request{pipe, POLLIN, 0};
  if (pipe >= 0 && poll(&request, 1, 0) > 0) throw Interrupted();
#endif
}

}  // namespace fastframes
