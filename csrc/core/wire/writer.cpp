#include "wire/writer.hpp"

#include "replay/sample/sampler.hpp"

namespace fastframes {
namespace {

Config unlimited(Config config) {
  return {.observations = std::move(config.observations),
          .columns = std::move(config.columns),
          .capacity = kMaxHeld,
          .threads = config.threads};
}

}  // namespace

Writer::Writer(Config config, std::string fields)
    : config_(unlimited(std::move(config))), fields_(std::move(fields)), store_(config_) {}

Id Writer::add(const Steps& steps) {
  const size_t first = size();
  if (steps.count > kMaxStepsPerCall - first) {
    throw std::invalid_argument("a packet holds at most " + std::to_string(kMaxStepsPerCall) +
                                " steps: flush more often");
  }
  try {
    for (size_t i = 0; i < steps.count; ++i) {
      if (!steps.kept(i)) continue;
      priorities_.push_back(steps.priorities.data ? checked_priority(steps.priorities.at<double>(i))
                                                  : Packet::kNoPriority);
    }
    store_.add(steps);
  } catch (...) {
    priorities_.resize(first);
    throw;
  }
  return static_cast<Id>(first);
}

void Writer::restore(Packet& packet) {
  if (size() != 0) throw std::invalid_argument("the writer has steps already");
  store_.adopt(packet, 0);
  priorities_ = std::move(packet.priorities);
}

void Writer::prioritize(std::vector<double> priorities) {
  if (priorities.size() != size()) {
    throw std::invalid_argument("priorities has " + std::to_string(priorities.size()) +
                                " values, but the writer has " + std::to_string(size()) + " steps");
  }
  for (const double priority : priorities) checked_priority(priority);
  priorities_ = std::move(priorities);
}

// A row takes at most a byte more in a packet than in the store, but the headers of chunks and
// tracks take more.
size_t Writer::packet_bound(size_t note_size) const {
  const size_t headers = store_.chunks().slot_count() * (12 + 21 * store_.finders().size());
  const size_t content =
      store_.nbytes() - store_.working_bytes() + size() + headers + fields_.size() + note_size;
  return content + content / 1024 + 128;
}

void Writer::write_packet(uint64_t identity, const BlockWriter::Sink& sink,
                          const std::string& note) const {
  BlockWriter out(sink, kPacketFormat);
  put_packet_header(out, {identity, number_, size()}, fields_ + note);
  if (size() != 0) put_packet_body(out, store_, priorities_);
  out.finish();
}

void Writer::next_packet() noexcept {
  number_ += size() != 0;
  store_.clear();
  priorities_ = std::vector<double>();
}

}  // namespace fastframes
