#include "replay/store/stream_names.hpp"

#include <unordered_map>
#include <unordered_set>

namespace fastframes {

Id unused_stream(const Store& store, Random& random) {
  for (;;) {
    const auto name = static_cast<Id>(random.next() | uint64_t{1} << 63);
    if (store.last_of(name) == kNoId) return name;
  }
}

void keep_apart(const Store& store, Packet& packet) {
  const Rows& rows = store.rows();
  const size_t fields = store.finders().size();
  const auto cuts_in = [&](Id name, const Packet::Step& step) {
    const Id last = store.last_of(name);
    if (last == kNoId || rows[last].ended()) return false;
    const Row& row = rows[last];
    for (size_t f = 0; f < fields; ++f) {
      const TrackView theirs = packed_view(packet.tracks[step.chunk * fields + f]);
      if (!same_observation(store.chunks()[row.chunk].track(f), row.step + size_t{1}, theirs,
                            step.step)) {
        return true;
      }
    }
    return false;
  };

  std::unordered_set<Id> taken;
  for (const Packet::Chunk& chunk : packet.chunks) {
    if (chunk.stream < 0) taken.insert(chunk.stream);
  }
  Random random{static_cast<uint64_t>(rows.end())};
  const auto unused_name = [&] {
    for (;;) {
      const Id name = unused_stream(store, random);
      if (taken.insert(name).second) return name;
    }
  };

  std::unordered_map<Id, Id> names;  // only of the streams that are on both sides
  uint32_t seen = 0;
  for (const Packet::Step& step : packet.steps) {
    if (step.chunk < seen) continue;
    Id& name = packet.chunks[seen++].stream;
    if (store.last_of(name) == kNoId) continue;
    const auto [entry, is_first] = names.try_emplace(name, name);
    if (is_first && cuts_in(name, step)) entry->second = unused_name();
    name = entry->second;
  }
}

}  // namespace fastframes
