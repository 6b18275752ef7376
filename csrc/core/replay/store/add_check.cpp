#include "replay/store/add_check.hpp"

#include <stdexcept>

#include "codec/track_reader.hpp"

namespace fastframes {
namespace {

// Compares the observations among an add's arguments.
class Observations {
 public:
  Observations(const Config& config, const Steps& arguments)
      : fields_(config.observations), arguments_(arguments) {}

  size_t nbytes() const {
    size_t total = 0;
    for (const Field& field : fields_) total += field.size;
    return total;
  }

  // Whether `next_obs` of one row has the bytes of `obs` of another, or of the same.
  bool leads_to(size_t row, size_t other) {
    for (size_t f = 0; f < fields_.size(); ++f) {
      if (!same_bytes(dense(arguments_.next_obs[f], row, f, memory_[0]),
                      dense(arguments_.obs[f], other, f, memory_[1]), fields_[f].size)) {
        return false;
      }
    }
    return true;
  }

  bool shares_memory(size_t row) const {
    for (size_t f = 0; f < fields_.size(); ++f) {
      const bool is_one = arguments_.obs[f].row(row) == arguments_.next_obs[f].row(row);
      if (fields_[f].size != 0 && !is_one) return false;
    }
    return true;
  }

  uint32_t checksum(size_t row) {
    uint32_t crc = 0;
    for (size_t f = 0; f < fields_.size(); ++f) {
      crc = kernels().crc32c(crc, dense(arguments_.obs[f], row, f, memory_[0]), fields_[f].size);
    }
    return crc;
  }

 private:
  const Byte* dense(const Source& source, size_t row, size_t f, ByteVector& memory) const {
    if (!source.strides) return source.row(row);
    Byte* copy = memory.scratch(fields_[f].size);
    source.copy_row(row, fields_[f], copy);
    return copy;
  }

  const std::vector<Field>& fields_;
  const Steps& arguments_;
  ByteVector memory_[2];
};

// Whether rows that were given no streams each lead to the next row. Environments can do that by
// chance if their observations are small, such as a cell's number, or have all just been reset.
bool is_trajectory(Observations& observations, std::span<const AddCheck::Step> steps) {
  size_t following = 0, reset = 0;
  for (const auto& [input, row, before] : steps) {
    following += row.follows();
    reset += before && before->ended();
  }
  if (2 * following > steps.size()) return false;
  size_t chained = 0, apart = 0;
  for (size_t i = 0; i + 1 < steps.size() && apart < chained + 8; ++i) {
    const size_t input = steps[i].input;
    if (steps[i].row.ended() || observations.leads_to(input, input)) continue;
    ++(observations.leads_to(input, steps[i + 1].input) ? chained : apart);
  }
  const size_t enough = reset + following == steps.size() ? 16 : observations.nbytes() < 16 ? 4 : 1;
  return chained >= enough && chained > 2 * apart;
}

[[noreturn]] void refuse_one_array(const char* finding) {
  throw std::invalid_argument(
      std::string(finding) +
      ", so these transitions lead nowhere. next_obs must be the observation after the action. If "
      "the environment reuses its array, copy obs before each step. If each step is an episode of "
      "its own, pass terminated=True");
}

}  // namespace

void AddCheck::look(const Config& config, const Chunks& chunks, const Steps& arguments,
                    std::span<const Step> steps) {
  Observations observations(config, arguments);
  if (!arguments.streams.data && is_trajectory(observations, steps)) {
    throw std::invalid_argument(
        "each row's next_obs is the next row's obs, as in a trajectory, but add_batch takes row i "
        "as a step of environment i. Pass streams=0 for a trajectory, or streams=range(" +
        std::to_string(arguments.count) + ") if the rows are separate environments");
  }

  // A still screen follows the step before it, and a dummy final observation has an end flag. What
  // is left is a screen that changes only between steps. Equal bytes can be chance, so they count
  // for less than shared memory, and only once for each observation.
  constexpr unsigned kEnough = 16;
  for (const auto& [input, row, before] : steps) {
    if (row.ended()) continue;
    const bool jumps = before && !before->ended() && !row.follows();
    for (const size_t f : jumps ? arguments.reused : std::span<const size_t>()) {
      if (same_observation(chunks[before->chunk].track(f), before->step + size_t{1},
                           chunks[row.chunk].track(f), row.step)) {
        continue;
      }
      refuse_one_array(
          "obs and next_obs hold the same array, which has changed since the last add");
    }
    if (!jumps && doubt_ == 0) continue;
    if (!observations.leads_to(input, input)) {
      doubt_ = 0;
      seen_.clear();
    } else if (jumps) {
      const uint32_t checksum = observations.checksum(input);
      if (std::find(seen_.begin(), seen_.end(), checksum) != seen_.end()) continue;
      const unsigned doubt = doubt_ + (observations.shares_memory(input) ? kEnough / 2 : 1);
      if (doubt >= kEnough) refuse_one_array("obs and next_obs are equal, step after step");
      seen_.push_back(checksum);
      doubt_ = doubt;
    }
  }
}

}  // namespace fastframes
