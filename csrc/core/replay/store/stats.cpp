#include "replay/store/stats.hpp"

#include "records/kinds.hpp"

namespace fastframes {
namespace {

void count_track(FieldStats& field, const TrackView& track, size_t frames) {
  field.frames += frames;
  field.nbytes += track.data.size();
  if (track.narrowing != Narrowing::kNone)
    (is_video(track.narrowing) ? field.as_planes : field.narrowed) += frames;
  if (track.plain) field.records[RawKey::kName] += frames;
  const RecordCounts counts = count_records(track);
  for (size_t tag = 0; tag < kTagCount; ++tag) {
    if (counts[tag] != 0) field.records[name_of(static_cast<Tag>(tag))] += counts[tag];
  }
}

}  // namespace

Stats::Stats(const Store& store) : transitions(store.rows().size()), streams(store.stream_count()) {
  const Rows& rows = store.rows();
  for (Id id = rows.first(); id < rows.end(); ++id) {
    episodes += rows.previous(id, Within::kEpisode) == kNoId;
  }
  for (const LayoutFinder& finder : store.finders()) fields.push_back({finder.layout()});
  for (uint32_t slot = 0; slot < store.chunks().slot_count(); ++slot) {
    if (!store.chunks().holds(slot)) continue;
    const ChunkView chunk = store.chunks()[slot];
    ++chunks;
    for (size_t f = 0; f < fields.size(); ++f) {
      const TrackView track = chunk.track(f);
      count_track(fields[f], track, track.frame_count(chunk.steps + size_t{1}));
      frame_bytes += track.data.size();
      if (track.extent && track.extent->is_on_disk()) mapped_bytes += track.data.size();
    }
  }
  working_bytes = store.working_bytes();
  column_bytes = transitions * rows.columns().nbytes();
  mapped_bytes += transitions * rows.columns().bytes_in_file();
  priority_bytes = transitions * store.priority_bytes();
  index_bytes = store.nbytes() - frame_bytes - working_bytes - column_bytes - priority_bytes;
}

}  // namespace fastframes
