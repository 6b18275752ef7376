#pragma once

#include "replay/store/add_check.hpp"
#include "replay/store/frame_store.hpp"
#include "replay/store/packet.hpp"
#include "replay/store/rows.hpp"
#include "replay/store/stream_table.hpp"

namespace fastframes {

// All that reading needs.
struct Content {
  const Config& config;
  const Rows& rows;
  const Chunks& chunks;
};

// Content that no longer changes. It shares most of its memory with the store's, so make, read and
// destroy it under the buffer's mutex: rows are linked in place.
class ContentCopy {
 public:
  explicit ContentCopy(const Content& live)
      : rows_(live.rows), chunks_(live.chunks), content_{live.config, rows_, chunks_} {}
  ContentCopy(const ContentCopy&) = delete;

  const Content& content() const { return content_; }

 private:
  Rows rows_;
  Chunks chunks_;
  Content content_;
};

inline FrameStore::Place place_of(const Row& row) { return {row.chunk, row.step}; }

// Of row `i` of an add. Both throw std::invalid_argument. The second sets the flags that the caller
// gave, writes the columns, and returns the discount.
Id stream_of_step(const Steps& steps, size_t i);
float fill_row(const Steps& steps, size_t i, const Config& config, Row& row, Byte* columns);

// The steps of one buffer: a row for each, in the order of their ids, over a store of their frames.
// Not thread safe. A call that throws leaves it as it was.
class Store {
 public:
  explicit Store(const Config& config);  // `config` must outlive it.

  const Config& config() const { return content_.config; }
  const Content& content() const { return content_; }
  const Rows& rows() const { return rows_; }
  const FrameStore& frames() const { return frames_; }
  const Chunks& chunks() const { return frames_.chunks(); }
  const std::vector<LayoutFinder>& finders() const { return frames_.finders(); }
  size_t stream_count() const { return streams_.size(); }
  Id last_of(Id stream) const;  // kNoId if it has no step

  // The priorities are kept elsewhere, but count towards max_bytes.
  size_t priority_bytes() const { return config().prioritized ? 10 : 0; }
  size_t working_bytes() const { return frames_.working_bytes(load()); }
  size_t nbytes() const { return frames_.content_bytes(load()) + working_bytes(); }

  // Appends the steps that the mask keeps, and evicts the oldest until the limits hold.
  void add(const Steps& steps);

  // Like `add`, but it copies the packet's chunks in. A stream's first step can follow only a step
  // from `unbroken_from` on. If that is kNoId, the first step of a new stream keeps its flag.
  void adopt(const Packet& packet, Id unbroken_from);

  // Like `adopt`, but the flags are trusted, the columns are as rows store them, and the tracks'
  // extents are kept. A dataset can take these too.
  void take_stored(const Packet& packet);

  void clear() noexcept;

  // For loading, borrowing and updating, which must keep the rows, chunks and streams in step.
  Rows& rows() { return rows_; }
  FrameStore& frames() { return frames_; }
  Id make_last(Id stream, Id id);  // Returns the step that was.
  void evict() noexcept;

 private:
  // One step of an add, with enough to take it back.
  struct Staged {
    Id stream, previous;
    size_t input = 0;  // its row in the add's arguments
  };

  FrameStore::Load load() const {
    return {rows_.size(), rows_.nbytes_each() + priority_bytes(), StreamTable::kEntryBytes,
            streams_.size()};
  }
  Id staged_id(size_t place) const { return rows_.end() + static_cast<Id>(place); }
  Id stream_of(Id id) const;

  template <class StageAll>
  void append(size_t count, StageAll stage_all);
  Row& stage_row(Id stream);
  void stage_step(const Steps& steps, size_t i);
  void check_staged(const Steps& steps);
  Row& stage_encoded(const Packet& packet, size_t i, uint32_t& chunks_taken);
  void join_adopted(Row& row, Id unbroken_from);

  FrameStore frames_;
  Rows rows_;
  const Content content_;
  StreamTable streams_;
  AddCheck check_;
  std::vector<Staged> journal_;
};

}  // namespace fastframes
