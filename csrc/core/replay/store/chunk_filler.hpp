#pragma once

#include <optional>

#include "codec/layout_finder.hpp"
#include "codec/track_writer.hpp"
#include "replay/store/budget.hpp"

namespace fastframes {

// Encodes the observations of steps into their streams' chunks. It owns only working memory, and
// serves one thread. After an exception, truncate the chunk and discard the writers.
class ChunkFiller {
 public:
  // The chunk of a stream's last step. It is neither, if there is no such step or if it ended.
  struct Before {
    Chunk* open = nullptr;
    std::optional<ChunkView> sealed{};
  };

  // One step of an add, and where it went.
  struct Placing {
    size_t input = 0;                      // its row in the add's arguments
    std::optional<size_t> input_before{};  // of the step that it goes on from, if the add has that
    bool follows = false;  // whether its `obs` is the last observation of the chunk before
    uint32_t step = 0;
    Chunk* chunk = nullptr;          // set as soon as the chunk may have changed
    std::unique_ptr<Chunk> fresh{};  // the same chunk, if this step began it
  };

  // All must outlive it. Of `chunks` it reads only the totals.
  ChunkFiller(const Config& config, const std::vector<LayoutFinder>& finders, const Chunks& chunks);

  void use_threads(size_t count) { workspace_.encoder.threads = count; }

  // `states` has one for each finder. The step's chunk is left with the stream's writers.
  void place(const Steps& steps, const Before& before, Placing& placing,
             std::span<LayoutFinder::State> states);

  // Takes a chunk's writers, whose memory can serve the next chunk that has none.
  void recycle(std::vector<TrackWriter>& writers) noexcept { spare_ = std::exchange(writers, {}); }

  // Takes memory for a field's next track.
  void lend(size_t field, ByteVector memory) noexcept { pending_[field].lent = std::move(memory); }

  // Whether `next_obs` of one row of the arguments has the bytes of `obs` of another.
  bool leads_to(const Steps& steps, size_t row, size_t next_row);

 private:
  // One array of the step.
  class Observation {
   public:
    void take(const Source& source, size_t row, const Field& field);
    // Makes room for the caller to write it.
    Byte* take_own(const Field& field);
    // Dense and in C order, as a track with this narrowing stores it. Null if it can't.
    const Byte* as(Narrowing narrowing);
    // Whether these planes stand for it, which is quicker to tell than its own planes are to find.
    bool is_made_of(const Byte* planes, Narrowing video);

   private:
    const Byte* dense_ = nullptr;
    const Field* field_ = nullptr;
    Narrowing narrowed_ = Narrowing::kNone;  // what `narrow_memory_` holds
    ByteVector dense_memory_, narrow_memory_, rows_memory_;
  };

  struct Pending {
    Observation obs, next_obs;
    bool is_series = false;
    bool lacks_obs = false;  // It is still in the chunk before, and is seldom needed.
    ByteVector lent;
  };

  void take(const Steps& steps, const Before& before, const Placing& placing, size_t field);
  void recall_obs(const Before& before, size_t field);
  std::vector<TrackWriter> writers_after(const Before& before);
  bool continues(const ChunkView& before, const std::vector<TrackWriter>& writers);
  bool suits(const Before& before, std::span<const LayoutFinder::State> states);
  Narrowing best_narrowing(const Before& before, size_t field, LayoutFinder::State state);
  const Layout& layout(size_t field, LayoutFinder::State state, Narrowing narrowing) const {
    return finders_[field].layouts(narrowing)[state.layout];
  }

  const Config& config_;
  const std::vector<LayoutFinder>& finders_;
  const Chunks& chunks_;
  const Budget budget_;
  std::vector<Pending> pending_;
  std::vector<TrackWriter> spare_;
  TrackWriter::Workspace workspace_;
};

}  // namespace fastframes
