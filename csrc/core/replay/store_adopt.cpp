// Taking in a packet's chunks as they are. It is staged and committed like an add.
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

void Store::adopt(Packet& packet, Id unbroken_from) {
  append(packet.steps.size(), [&] {
    for (size_t i = 0; i < packet.steps.size(); ++i) stage_adopted(packet, i, unbroken_from);
  });
}

void Store::stage_adopted(Packet& packet, size_t i, Id unbroken_from) {
  const Packet::Step& step = packet.steps[i];
  Row& row = stage_row(packet.chunks[step.chunk].stream);
  Staged& staged = journal_.back();
  const Id previous = staged.previous;
  row.step = step.step;
  row.flags = step.flags;
  copy_value(row.columns(), packet.columns.data() + i * rows_.column_bytes(), rows_.column_bytes());
  if (step.step != 0) {
    row.chunk = rows_[previous].chunk;
  } else {
    Chunk& chunk = packet.chunks[step.chunk];
    row.chunk = chunks_.insert(
        std::make_shared<Chunk>(Chunk{chunk.stream, chunk.steps, false, std::move(chunk.tracks)}));
    staged.has_slot = true;
    chunks_.seal(row.chunk);
    require_room(chunks_[row.chunk], "a run of steps of this packet");
    for (size_t f = 0; f < finders_.size(); ++f) {
      learn_layout(states_[f], finders_[f], chunks_[row.chunk].tracks[f].shape);
    }
  }

  // A writer keeps nothing from one packet to the next, so here the bytes are compared.
  if (previous < unbroken_from || rows_[previous].ended()) {
    row.set(Row::kFollows, false);
  } else if (previous < rows_.end()) {
    try {
      row.set(Row::kFollows, leads_to(rows_[previous], row));
    } catch (const FormatError&) {
      refuse_damaged("a frame where it joins the packet before does not decode");
    }
  }
}

}  // namespace fastframes
