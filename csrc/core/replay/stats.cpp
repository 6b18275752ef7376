#include "replay/stats.hpp"

namespace fastframes {

Stats::Stats(const Store& store) : transitions(store.rows().size()), streams(store.stream_count()) {
  const Rows& rows = store.rows();
  for (Id id = rows.first(); id < rows.end(); ++id) {
    episodes += rows.previous(id, Within::kEpisode) == kNoId;
  }
  for (const LayoutFinder& finder : store.finders()) fields.push_back({finder.layout()});
  for (uint32_t slot = 0; slot < store.chunks().slot_count(); ++slot) {
    const Chunk* chunk = store.chunks().shared(slot).get();
    if (!chunk) continue;
    ++chunks;
    frame_bytes += chunk->frame_bytes();
    working_bytes += chunk->working_bytes();
    for (size_t f = 0; f < fields.size(); ++f) {
      fields[f].frames += chunk->tracks[f].frame_count(chunk->steps + size_t{1});
      fields[f].nbytes += chunk->tracks[f].data.size();
    }
  }
  column_bytes = transitions * rows.column_bytes();
  priority_bytes = transitions * store.priority_bytes();
  index_bytes = store.nbytes() - frame_bytes - working_bytes - column_bytes - priority_bytes;
}

}  // namespace fastframes
