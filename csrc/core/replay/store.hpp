#pragma once

#include <functional>

#include "replay/add_check.hpp"
#include "replay/chunk_filler.hpp"
#include "replay/field_order.hpp"
#include "replay/packet.hpp"
#include "replay/rows.hpp"
#include "replay/stream_table.hpp"

namespace fastframes {

// All that reading needs. A copy shares most of its memory and no longer changes, but make, read
// and destroy it under the buffer's mutex: rows are linked in place, and Pages::unshare goes by the
// count of owners.
struct Content {
  const Config& config;
  Rows rows;
  Chunks chunks;
  bool is_subset = false;  // whether its rows may be any of a chunk's steps
};

// Of `size` bytes of float32. Throws std::invalid_argument.
void require_finite_reward(const Byte* reward, size_t size);

// The transitions of one buffer: rows, chunks and the streams that write them. Not thread safe.
// A call that throws leaves it as it was.
class Store {
 public:
  explicit Store(const Config& config);  // `config` must outlive it.

  const Config& config() const { return config_; }
  const Content& content() const { return content_; }
  const Rows& rows() const { return rows_; }
  const Chunks& chunks() const { return chunks_; }
  const std::vector<LayoutFinder>& finders() const { return finders_; }
  size_t stream_count() const { return streams_.size(); }

  // The priorities are kept elsewhere, but count towards max_bytes.
  size_t priority_bytes() const { return config_.prioritized ? 10 : 0; }
  size_t working_bytes() const { return working_bytes(rows_.size()); }
  size_t nbytes() const { return content_bytes(rows_.size()) + working_bytes(); }

  // Appends the steps that the mask keeps, and evicts the oldest until the limits hold.
  void add(const Steps& steps);

  // Like `add`, but it copies the packet's chunks in. A stream's first step can follow only a step
  // from `unbroken_from` on. If that is kNoId, the first step of a new stream keeps its flag.
  void adopt(const Packet& packet, Id unbroken_from);
  // Gives a name of its own to each stream of the packet that would cut into an episode here.
  void keep_apart(Packet& packet) const;

  // Appends these rows of `source`, whose ids ascend, and shares their frames. Its streams stay
  // apart from those here. Nothing may be added afterwards. After an exception, discard this store.
  void borrow(const Store& source, const FieldOrder& order, std::span<const Id> ids);

  // Returns the ids that now follow the step before them and did not, or the other way round.
  std::vector<Id> update(const Changes& changes);

  void clear() noexcept;

 private:
  friend class Loader;

  // One step's entry in the journal of an add, with enough to take the step back.
  struct Staged {
    Id name;
    Id previous;
    ChunkFiller::Placing placing{};
    bool has_next = false;      // whether the add has a later step of its stream
    bool has_slot = false;      // whether a chunk that it began is in `chunks_`
    bool in_new_chunk = false;  // whether this add began its chunk
  };
  struct Run;

  size_t content_bytes(size_t rows) const {
    return chunks_.nbytes() + rows * (rows_.row_bytes() + priority_bytes()) +
           streams_.size() * StreamTable::kEntryBytes;
  }
  size_t working_allowance(size_t rows) const { return budget_.working(rows, content_bytes(rows)); }
  size_t working_bytes(size_t rows) const {
    return std::min(chunks_.working_bytes(), working_allowance(rows));
  }

  // An add may be over max_bytes until it has evicted, and that will leave the reserve free.
  size_t staged_working_allowance() const {
    const size_t rows = rows_.size() + journal_.size();
    const size_t most_content = config_.max_bytes - budget_.reserved_for_working();
    return budget_.working(rows, std::min(content_bytes(rows), most_content));
  }
  bool is_over_max_bytes() const {
    const size_t reserved = std::min(chunks_.working_bytes(), budget_.reserved_for_working());
    return content_bytes(rows_.size()) + reserved > config_.max_bytes;
  }

  Id staged_id(size_t place) const { return rows_.end() + static_cast<Id>(place); }
  // The entry of the stream's step before, if that is part of the same add.
  const Staged* staged_before(const Staged& staged) const {
    const Id place = staged.previous - rows_.end();
    return place >= 0 ? &journal_[static_cast<size_t>(place)] : nullptr;
  }
  Id stream_of(Id id) const;
  Id last_of(Id name) const;
  Id make_last(Id name, Id id);
  Id unused_stream(Random& random) const;

  void append(size_t count, const std::function<void()>& stage_all);
  Row& stage_row(Id name);
  void require_room(uint32_t slot, const char* what) const;
  void stage_columns(const Steps& steps, size_t i);
  void check_staged(const Steps& steps);
  void stage_chunk(size_t place);
  void settle_chunk(size_t place);
  void stage_adopted(const Packet& packet, size_t i, Id unbroken_from, uint32_t& chunks_taken);
  ChunkFiller::Before chunk_before(const Staged& staged);
  void fill_chunks(const Steps& steps);
  std::vector<Run> cut_into_runs();
  void fill_run(const Steps& steps, Run& run, ChunkFiller& filler);
  void fill_in_runs(const Steps& steps, size_t useful_threads);
  void roll_back() noexcept;
  void commit() noexcept;
  void evict() noexcept;
  void evict_to_limits() noexcept;
  bool leads_to(const Row& row, const Row& next) const;

  const Config& config_;
  const Budget budget_;
  const std::unique_ptr<Spill> spill_;
  Content content_;
  Rows& rows_ = content_.rows;
  Chunks& chunks_ = content_.chunks;
  StreamTable streams_;
  std::vector<LayoutFinder> finders_;
  AddCheck check_;

  // Working memory of add.
  std::vector<LayoutFinder::State> states_;  // what the finders' will be if the add succeeds
  std::vector<Staged> journal_;
  std::vector<TrackView> views_;
  ChunkFiller filler_;
};

}  // namespace fastframes
