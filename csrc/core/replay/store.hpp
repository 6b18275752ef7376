#pragma once

#include <functional>
#include <unordered_map>

#include "replay/chunk_filler.hpp"
#include "replay/packet.hpp"
#include "replay/rows.hpp"

namespace fastframes {

// The transitions of one buffer: rows, chunks and the streams that write them. Not thread safe.
// A call that throws leaves it as it was.
class Store {
 public:
  explicit Store(const Config& config);  // `config` must outlive it.

  const Config& config() const { return config_; }
  const Rows& rows() const { return rows_; }
  const Chunks& chunks() const { return chunks_; }
  const std::vector<LayoutFinder>& finders() const { return finders_; }
  size_t stream_count() const { return streams_.size(); }

  // The priorities are kept elsewhere, but count towards max_bytes.
  size_t priority_bytes() const { return config_.prioritized ? 10 : 0; }
  size_t nbytes() const {
    return chunks_.nbytes() + rows_.size() * (rows_.row_bytes() + priority_bytes()) +
           streams_.size() * kStreamBytes;
  }

  // Appends the steps that the mask keeps, and evicts the oldest until the limits hold.
  void add(const Steps& steps);

  // Like `add`, but it moves the packet's chunks in. A stream's first step can follow only a step
  // from `unbroken_from` on, which must not be negative.
  void adopt(Packet& packet, Id unbroken_from);

  // Returns the ids that now follow the step before them and did not, or the other way round.
  std::vector<Id> update(const Changes& changes);

  void clear() noexcept;

 private:
  friend class Loader;

  static constexpr size_t kStreamBytes = 64;

  struct Stream {
    Id last = kNoId;
    std::vector<TrackWriter> writers;  // a cache of the last `next_obs`; may be empty
  };

  // One step's entry in the journal of an add, with enough to take the step back.
  struct Staged {
    Id name;
    Stream* stream;
    Id previous;
    ChunkFiller::Placing placing{};
    bool has_slot = false;  // whether a chunk that it began is in `chunks_`
  };
  struct Run;

  void append(size_t count, const std::function<void()>& stage_all);
  Row& stage_row(Id name);
  void require_room(const Chunk& chunk, const char* what) const;
  void stage_columns(const Steps& steps, size_t i);
  void stage_chunk(Staged& staged, Row& row);
  void stage_adopted(Packet& packet, size_t i, Id unbroken_from);
  // The entry of the stream's step before, if that is part of the same add.
  const Staged* staged_before(const Staged& staged) const {
    const Id place = staged.previous - rows_.end();
    return place >= 0 ? &journal_[static_cast<size_t>(place)] : nullptr;
  }
  Chunk* chunk_before(const Staged& staged);
  void fill_chunks(const Steps& steps);
  std::vector<Run> cut_into_runs();
  void fill_run(const Steps& steps, Run& run, ChunkFiller& filler);
  void fill_in_runs(const Steps& steps, size_t useful_threads);
  void roll_back() noexcept;
  void commit() noexcept;
  void close(Stream& stream) noexcept;
  void evict() noexcept;
  bool leads_to(const Row& row, const Row& next) const;

  const Config& config_;
  Rows rows_;
  Chunks chunks_;
  std::unordered_map<Id, Stream> streams_;
  std::vector<LayoutFinder> finders_;

  // Working memory of add.
  std::vector<LayoutFinder::State> states_;  // what the finders' will be if the add succeeds
  std::vector<Staged> journal_;
  ChunkFiller filler_;
};

}  // namespace fastframes
