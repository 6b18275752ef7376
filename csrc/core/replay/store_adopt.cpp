// Taking in chunks as they are, from a packet or another buffer. It is staged and committed like an
// add.
#include <unordered_map>
#include <unordered_set>

#include "replay/store.hpp"
#include "support/errors.hpp"

namespace fastframes {
namespace {

// So that the statistics say what the writers found. It has no trust: one miss of `add` drops it.
void learn_layout(LayoutFinder::State& state, const LayoutFinder& finder, StackShape shape) {
  for (uint32_t i = 1; state.layout == 0 && i < finder.layouts().size(); ++i) {
    const StackShape known = finder.layouts()[i].shape;
    if (known.outer == shape.outer && known.count == shape.count) state.layout = i;
  }
}

}  // namespace

void Store::adopt(const Packet& packet, Id unbroken_from) {
  append(packet.steps.size(), [&] {
    uint32_t chunks_taken = 0;
    for (size_t i = 0; i < packet.steps.size(); ++i) {
      stage_adopted(packet, i, unbroken_from, chunks_taken);
    }
  });
}

void Store::stage_adopted(const Packet& packet, size_t i, Id unbroken_from,
                          uint32_t& chunks_taken) {
  const Packet::Step& step = packet.steps[i];
  const auto [stream, steps] = packet.chunks[step.chunk];
  Row& row = stage_row(stream);
  Staged& staged = journal_.back();
  const Id previous = staged.previous;
  row.step = step.step;
  row.flags = step.flags;
  rows_.set_discount(staged_id(i), step.discount);
  copy_value(row.columns(), packet.columns.data() + i * rows_.column_bytes(), rows_.column_bytes());
  if (step.chunk < chunks_taken) {
    row.chunk = rows_[previous].chunk;
  } else {
    views_.clear();
    std::vector<ByteVector> fetched(finders_.size());
    for (size_t f = 0; f < finders_.size(); ++f) {
      const TrackView track = packed_view(packet.tracks[step.chunk * finders_.size() + f]);
      views_.push_back(fetch_all(track, fetched[f]));
      learn_layout(states_[f], finders_[f], views_[f].shape);
    }
    row.chunk = chunks_.insert_sealed(stream, steps, views_);
    staged.has_slot = true;
    ++chunks_taken;
    require_room(row.chunk, "one run of these steps, which were compressed as one chunk,");
  }

  // A writer keeps nothing from one packet to the next, so here the bytes are compared.
  if (previous == kNoId && unbroken_from == kNoId) return;
  if (previous < unbroken_from || rows_[previous].ended()) {
    row.set(Row::kFollows, false);
    if (previous != kNoId && !rows_[previous].ended()) row.set(Row::kAfterGap, true);
  } else if (previous < rows_.end()) {
    try {
      row.set(Row::kFollows, leads_to(rows_[previous], row));
    } catch (const FormatError&) {
      refuse_damaged("a frame where it joins the packet before does not decode");
    }
  }
}

void Store::keep_apart(Packet& packet) const {
  const auto cuts_in = [&](Id name, const Packet::Step& step) {
    const Id last = last_of(name);
    if (last == kNoId || rows_[last].ended()) return false;
    const Row& row = rows_[last];
    for (size_t f = 0; f < finders_.size(); ++f) {
      const TrackView theirs = packed_view(packet.tracks[step.chunk * finders_.size() + f]);
      if (!same_observation(chunks_[row.chunk].track(f), row.step + size_t{1}, theirs, step.step)) {
        return true;
      }
    }
    return false;
  };

  std::unordered_set<Id> taken;
  for (const Packet::Chunk& chunk : packet.chunks) {
    if (chunk.stream < 0) taken.insert(chunk.stream);
  }
  Random random{static_cast<uint64_t>(rows_.end())};
  const auto unused_name = [&] {
    for (;;) {
      const Id name = unused_stream(random);
      if (taken.insert(name).second) return name;
    }
  };

  std::unordered_map<Id, Id> names;  // only of the streams that are on both sides
  uint32_t seen = 0;
  for (const Packet::Step& step : packet.steps) {
    if (step.chunk < seen) continue;
    Id& name = packet.chunks[seen++].stream;
    if (last_of(name) == kNoId) continue;
    const auto [entry, is_first] = names.try_emplace(name, name);
    if (is_first && cuts_in(name, step)) entry->second = unused_name();
    name = entry->second;
  }
}

}  // namespace fastframes
