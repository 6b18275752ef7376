#pragma once

#include "replay/store/chunk_filler.hpp"

namespace fastframes {

// The frames of streams of steps, encoded in chunks. Its client numbers the steps, and keeps the
// `Place` of each. Not thread safe.
//
// An add is staged first, which does all that can fail. Then `commit` or `roll_back` ends it.
class FrameStore {
 public:
  static constexpr uint32_t kNoChunk = ~uint32_t{0};
  static constexpr size_t kNotStaged = ~size_t{0};

  // A step leads from this observation of a chunk to the next.
  struct Place {
    uint32_t chunk;
    std::uint16_t step;
  };

  // The step before in a stream, if there is one: an earlier step of this add, or one in a chunk.
  struct Before {
    size_t staged = kNotStaged;
    uint32_t chunk = kNoChunk;
    bool has_ended = false;
  };

  // What the client holds. It counts towards `max_bytes`, and decides how much may go on speed.
  struct Load {
    size_t steps, step_bytes, stream_bytes, streams;

    Load with(size_t more_steps) const {
      return {steps + more_steps, step_bytes, stream_bytes, streams};
    }
  };

  explicit FrameStore(const Config& config);  // `config` must outlive it.

  const Chunks& chunks() const { return chunks_; }
  const std::vector<LayoutFinder>& finders() const { return finders_; }
  // For filling a new store with what was stored elsewhere.
  Chunks& chunks() { return chunks_; }
  std::vector<LayoutFinder>& finders() { return finders_; }

  size_t content_bytes(const Load& load) const {
    return chunks_.nbytes() + load.steps * load.step_bytes + load.streams * load.stream_bytes;
  }
  size_t working_bytes(const Load& load) const {
    return std::min(chunks_.working_bytes(), working_allowance(load));
  }
  bool is_over_max_bytes(const Load& load) const {
    const size_t reserved = std::min(chunks_.working_bytes(), budget_.reserved_for_working());
    return content_bytes(load) + reserved > config_.max_bytes;
  }

  // Whether the step at `place` ends with the observation that the one at `next` starts with.
  bool leads_to(Place place, Place next) const;

  void begin(size_t steps);
  // Lists a step for `encode`. `input` is its row in the arguments.
  void stage(Id stream, size_t input, const Before& before, bool ends);
  void encode(const Steps& arguments, const Load& load);
  // Of a step that `encode` has taken: where it went, and whether it goes on from the one before.
  Place place_of(size_t staged) const;
  bool follows(size_t staged) const { return journal_[staged].placing.follows; }
  // In place of those: copies in a chunk that was encoded elsewhere, and returns its slot. The
  // data of a track with one of `kept` extents is not copied.
  uint32_t stage_chunk(Id stream, uint32_t steps, std::span<const Byte* const> packed_tracks,
                       std::span<const std::shared_ptr<const Extent>> kept, uint32_t chunk_before,
                       const Load& load);
  void lend(size_t field, ByteVector memory) noexcept { filler_.lend(field, std::move(memory)); }
  void commit() noexcept;
  void roll_back() noexcept;

  // Call for each step that leaves, the oldest of its stream first.
  void release(Place place) noexcept;
  // Call after an add and the releases that it causes.
  void trim_writers(const Load& load) noexcept;
  void clear() noexcept { chunks_ = Chunks(finders_.size(), spill_.get(), config_.packs_chunks); }

 private:
  // One step of an add, with enough to take it back.
  struct Staged {
    Id stream;
    Before before;
    bool ends = false;
    ChunkFiller::Placing placing{};
    uint32_t slot = kNoChunk;
    bool has_next = false;      // whether the add has a later step of its stream
    bool has_slot = false;      // whether a chunk that it began is in `chunks_`
    bool in_new_chunk = false;  // whether this add began its chunk
  };
  struct Run;

  size_t working_allowance(const Load& load) const {
    return budget_.working(load.steps, content_bytes(load));
  }
  size_t staged_working_allowance(const Load& load) const;
  const Staged* staged_before(const Staged& staged) const {
    return staged.before.staged == kNotStaged ? nullptr : &journal_[staged.before.staged];
  }
  uint32_t slot_before(const Staged& staged) const {
    const Staged* before = staged_before(staged);
    return before ? before->slot : staged.before.chunk;
  }

  ChunkFiller::Before chunk_before(const Staged& staged);
  std::vector<Run> cut_into_runs();
  void fill_run(const Steps& arguments, Run& run, ChunkFiller& filler);
  void fill_in_runs(const Steps& arguments, size_t useful_threads, const Load& load);
  void take_slot(size_t place, const Load& load);
  void settle(size_t place, const Load& load);
  void require_room(uint32_t slot, const Load& load, const char* what) const;
  void end_add() noexcept;

  const Config& config_;
  const Budget budget_;
  const std::unique_ptr<Spill> spill_;
  Chunks chunks_;
  std::vector<LayoutFinder> finders_;
  size_t last_stored_ = 0;  // the bytes that the last add put into chunks

  // Working memory of an add.
  std::vector<LayoutFinder::State> states_;  // what the finders' will be if it succeeds
  size_t nbytes_before_ = 0;                 // of the chunks
  std::vector<Staged> journal_;
  ChunkFiller filler_;
};

}  // namespace fastframes
