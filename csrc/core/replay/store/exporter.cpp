#include "replay/store/exporter.hpp"

namespace fastframes {

Exporter::Exporter(const Content& content)
    : content_(content), progress_(content.chunks.slot_count()) {}

Exporter::Place Exporter::place(Id id) {
  const Row& row = content_.rows[id];
  Progress& progress = progress_[row.chunk];
  const bool is_first = progress.next_step != row.step;
  if (is_first) {
    chunk_ = content_.chunks[row.chunk];
    progress = {count_++};
    const uint32_t last = content_.rows.is_subset() ? last_step_of_run(id) : 0;
    if (content_.rows.is_subset() && last + 1 - row.step != chunk_->steps) {
      encode_anew(*chunk_, row.step, last);
      chunk_ = ChunkView(run_);
      progress.dropped_steps = row.step;
    }
  }
  progress.next_step = row.step + 1u;
  return {progress.number, static_cast<std::uint16_t>(row.step - progress.dropped_steps), is_first};
}

uint32_t Exporter::last_step_of_run(Id id) const {
  const Rows& rows = content_.rows;
  for (Id next; (next = rows.next(id, Within::kStream)) != kNoId; id = next) {
    if (rows[next].chunk != rows[id].chunk || rows[next].step != rows[id].step + 1) break;
  }
  return rows[id].step;
}

void Exporter::encode_anew(const ChunkView& whole, uint32_t first, uint32_t last) {
  run_ = {whole.stream, last + 1 - first, true};
  for (size_t f = 0; f < content_.config.observations.size(); ++f) {
    const Field& field = content_.config.observations[f];
    const TrackView source = whole.track(f);
    const LayoutFinder finder(field);
    const auto& layouts = finder.layouts(source.narrowing);
    const Layout& layout = *std::find_if(layouts.begin(), layouts.end(), [&](const Layout& each) {
      return each.shape == source.shape;
    });
    Track& track = run_.tracks.emplace_back(layout, field.codec, source.narrowing);
    const TrackStyle style{field.codec, layout.picture};
    ByteVector observation(source.shape.count * source.frame_size());
    TrackWriter writer;
    for (size_t i = 0; i <= run_.steps; ++i) {
      const Target target{first + i, observation.data()};
      workspace_.reader.read_stored(source, {&target, 1});
      if (i == 0) writer.begin(track, style, target.to, workspace_);
      if (i != 0) writer.append(track, style, i, target.to, workspace_);
    }
    track.simplify();
  }
}

}  // namespace fastframes
