#pragma once

#include <algorithm>
#include <limits>
#include <span>

#include "codec/field.hpp"
#include "codec/transform.hpp"
#include "replay/store/spill.hpp"
#include "support/signal_watch.hpp"

namespace fastframes {

// Rows link to each other by 32-bit distances, which must span a full buffer and one call's steps.
constexpr size_t kMaxHeld = 4'000'000'000;
constexpr size_t kMaxStepsPerCall = size_t{1} << 28;

// What is fixed for a buffer's life.
struct Config {
  std::vector<Field> observations;
  std::vector<Field> columns;  // the reward (float32), then the action's and the extras' arrays
  size_t capacity = 1;         // from 1 to kMaxHeld
  size_t max_bytes = std::numeric_limits<size_t>::max();
  bool prioritized = false;
  double alpha = 0;
  size_t threads = 1;  // 0 for all usable CPUs
  SpillTarget spill{};
  bool packs_chunks = true;  // If not, a sealed chunk stays loose until it is erased.
};

// The arguments of one add.
struct Steps {
  size_t count = 0;
  // An `obs` without data makes its field a *series* of frames: each step has one new frame, as
  // `next_obs`, and goes on from its stream's last. A stream's first step repeats its own.
  std::span<const Source> obs, next_obs, columns;
  Source terminated, truncated;     // bool; without data, false
  Source streams;                   // int64; without data, the row's number
  Source priorities;                // float64; without data, the largest seen
  Source discounts;                 // float32; without data, 1
  Source mask;                      // bool; without data, true
  bool ends_lack_next_obs = false;  // whether rows with an end flag only repeat `obs`
  bool is_checked = false;          // whether AddCheck looks at it
  // The fields whose `obs` and `next_obs` are one array, as they were in the last add.
  std::span<const size_t> reused{};
  SignalWatch signals{};

  bool kept(size_t i) const { return !mask.data || mask.at<Byte>(i); }
};

// The arguments of one update. A source without data changes nothing.
struct Changes {
  std::span<const Id> ids;
  std::span<const Source> columns;
  Source terminated, truncated;
};

// Where a read writes: dense arrays with a row per step. Empty spans and null pointers are skipped,
// and cost nothing.
struct Outputs {
  std::span<Byte* const> obs, next_obs, columns;
  Byte *terminated = nullptr, *truncated = nullptr;  // bool
  Byte *discount = nullptr, *weight = nullptr;       // float32
  Byte* ids = nullptr;                               // int64
  Byte *is_first = nullptr, *mask = nullptr;         // bool
  Byte* open_end = nullptr;  // bool: whether `next_obs` is a stand-in for one that is missing

  static bool wants_any(std::span<Byte* const> arrays) {
    return std::any_of(arrays.begin(), arrays.end(), [](Byte* array) { return array; });
  }
};

// Outputs that have, for each step read, a row for each of these offsets from it. If they have
// `next_obs`, they have nothing else.
struct Shifted {
  std::span<const Id> offsets;
  Outputs outputs;
  Byte* padded;  // bool: whether the episode has no such step, so that the nearest stands in
};

// The transforms of a read: one for each array of `Outputs`, or null for none.
struct Transforms {
  std::vector<const Transform*> obs, next_obs, columns;
  std::vector<Transform> all;  // that those point to
  bool is_random = false;
};

struct Request {
  Request(const Outputs& all) : outputs(all) {}

  bool reads(std::span<Byte* const> Outputs::* part) const {
    return Outputs::wants_any(outputs.*part) ||
           std::any_of(shifted.begin(), shifted.end(), [&](const Shifted& group) {
             return Outputs::wants_any(group.outputs.*part);
           });
  }

  Outputs outputs;
  std::span<const Shifted> shifted;
  // Ascending. If it is given, only these are drawn.
  const std::vector<Id>* among = nullptr;
  // A *row* of the batch has this many of the ids that are given or drawn. Each starts a sequence
  // of `length` steps, of which only the last may have a `next_obs` and an `open_end`.
  size_t ids_per_row = 1, length = 1;
  bool has_only_last_next_obs = false;
  // Which rows of the arrays to write, if not one after the other.
  std::span<const size_t> places;
  std::shared_ptr<const Transforms> transforms;
  uint64_t window_seed = 0;
  bool is_deferred = false;  // whether frames are left to be decoded without the buffer's mutex
  SignalWatch signals;
};

}  // namespace fastframes
