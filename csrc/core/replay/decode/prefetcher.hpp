#pragma once

#include "replay/decode/decoding.hpp"

namespace fastframes {

// Runs decodings ahead of time, oldest first, on threads of its own. It starts with one, and adds
// another only when its caller had to wait, so it takes no core that a learner could use. The
// threads sleep when idle, and end with the last of the prefetcher and its tickets.
//
// Only one thread at a time may call `submit`. In a forked child, both classes go on working.
class Prefetcher {
  class Crew;

 public:
  // One decoding under way. Destroying it gives up the rest, and waits until no thread is writing.
  class Ticket {
   public:
    Ticket(std::shared_ptr<Crew> crew, Decoding decoding);
    Ticket(const Ticket&) = delete;
    ~Ticket();

    bool is_done() const;
    // Helps with what is left, and rethrows what any thread met.
    void finish();

   private:
    friend class Crew;

    const std::shared_ptr<Crew> crew_;
    const Decoding decoding_;
    // The crew's mutex guards these.
    size_t next_job_ = 0;
    size_t running_ = 0;
    bool has_asked_ = false;  // for the pages of its files
    std::exception_ptr error_;
  };

  std::unique_ptr<Ticket> submit(Decoding decoding);

 private:
  std::shared_ptr<Crew> crew_;
};

}  // namespace fastframes
