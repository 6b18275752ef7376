#pragma once

#include "support/fork_safe_mutex.hpp"
#include "wire/packet_io.hpp"

namespace fastframes {

// Encodes steps, and gives them up as packets. It keeps only the layouts from one packet to the
// next. Hold `mutex()` around each call, as for Replay. A call that throws changes nothing.
class Writer {
 public:
  // Of `config`, only the fields and the threads count. `fields` goes into each packet's header.
  Writer(Config config, std::string fields);

  std::mutex& mutex() const { return mutex_; }
  const Config& config() const { return config_; }  // Needs no lock.
  const Store& store() const { return store_; }
  size_t size() const { return store_.rows().size(); }

  // Returns the place in the next packet of the first step that the mask keeps.
  Id add(const Steps& steps);
  // Takes back the steps of one of its packets. It must have none.
  void restore(Packet& packet);
  // Replaces the priority of each step.
  void prioritize(std::vector<double> priorities);

  // The next packet takes at most this many bytes.
  size_t packet_bound(size_t note_size = 0) const;
  // `note` is added to the fields in its header.
  void write_packet(uint64_t identity, const BlockWriter::Sink& sink,
                    const std::string& note = "") const;
  // Drops the steps, once their packet is written.
  void next_packet() noexcept;

 private:
  mutable ForkSafeMutex mutex_;
  const Config config_;
  const std::string fields_;
  Store store_;
  std::vector<double> priorities_;  // one for each row
  uint64_t number_ = 0;
};

}  // namespace fastframes
