// A checksum shows only that an entry is as it was written, so nothing in it is trusted.
#include "growth/follower.hpp"

#include <chrono>
#include <thread>

#include "replay/store/stream_names.hpp"
#include "support/errors.hpp"
#include "support/files.hpp"

namespace fastframes {
namespace {

bool is_intact(const EntryHeader& header, uint64_t offset) {
  if (header.magic != EntryHeader::kMagic || header.checksum != header.checksum_at(offset))
    return false;
  return header.is_open() || (offset + sizeof header <= header.index &&
                              header.index <= header.list && header.list < header.end);
}

// None if the file ends, or was torn, before the whole of a closed header.
std::optional<EntryHeader> header_after(int descriptor, uint64_t end) {
  const uint64_t offset = EntryHeader::place_after(end);
  const size_t padding = offset - end;
  Byte bytes[2 * sizeof(EntryHeader)] = {}, expected[2 * sizeof(EntryHeader)] = {};
  const size_t size = read_file_at(descriptor, end, {bytes, padding + sizeof(EntryHeader)});
  store(expected + padding, EntryHeader::kMagic);
  expect_intact(same_bytes(bytes, expected, std::min(size, padding + sizeof EntryHeader::kMagic)),
                "it has bytes past its end, or an episode's header has changed");
  if (size < padding + sizeof(EntryHeader)) return std::nullopt;
  const auto header = load<EntryHeader>(bytes + padding);
  expect_intact(is_intact(header, offset), "an episode's header fails its checksum");
  return header.is_open() ? std::nullopt : std::optional(header);
}

// The writer may have been changing a header, or cutting off a torn end, just as it was read.
template <class Read>
auto with_second_look(Read read) {
  for (int tries = 0; tries < 2; ++tries) {
    try {
      return read();
    } catch (const FormatError&) {
      std::this_thread::sleep_for(std::chrono::microseconds(tries == 0 ? 0 : 1000));
    }
  }
  return read();
}

// The place of the first intact header from `offset` on, or 0.
uint64_t find_header(int descriptor, uint64_t offset) {
  constexpr size_t kStep = size_t{1} << 20;
  ByteVector memory(kStep + sizeof(EntryHeader));
  for (;; offset += kStep) {
    const size_t size = read_file_at(descriptor, offset, {memory.data(), memory.size()});
    for (size_t at = 0; at < kStep && at + sizeof(EntryHeader) <= size; ++at) {
      const Byte* here = memory.data() + at;
      if (*here == EntryHeader::kMagic[0] && is_intact(load<EntryHeader>(here), offset + at)) {
        return offset + at;
      }
    }
    if (size < memory.size()) return 0;
  }
}

Published after(const EntryHeader& header) {
  return {header.end, header.steps, header.episodes, header.mark};
}

}  // namespace

Follower::Follower(Setting setting, uint64_t offset)
    : setting_(std::move(setting)), start_(offset), published_{offset} {}

bool Follower::is_unchanged(int descriptor) const {
  if (file_size(descriptor) < published_.end) return false;
  if (last_header_ == 0) return true;
  EntryHeader header;
  read_file_at(descriptor, last_header_, {reinterpret_cast<Byte*>(&header), sizeof header});
  return header.end == published_.end && header.mark == published_.mark;
}

uint64_t Follower::count_steps(int descriptor) const {
  Published last = published_;
  while (const auto header = with_second_look([&] { return header_after(descriptor, last.end); })) {
    if (header->end > file_size(descriptor)) break;
    last = after(*header);
  }
  return last.steps;
}

std::optional<Follower::Entry> Follower::read_entry(int descriptor, const Published& before) {
  const std::optional<EntryHeader> found = header_after(descriptor, before.end);
  if (!found) return std::nullopt;
  const EntryHeader& header = *found;
  if (header.end > size_ && header.end > (size_ = file_size(descriptor))) return std::nullopt;
  const size_t size = header.end - header.index;
  index_.truncate(0);
  if (read_file_at(descriptor, header.index, {index_.extend(size), size}) != size) {
    size_ = 0;
    return std::nullopt;
  }

  Entry entry{EntryHeader::place_after(before.end), header};
  BlockReader in({index_.data() + (header.list - header.index), header.end - header.list},
                 kListFormat);
  const bool is_in_turn = in.get<uint32_t>() == before.mark;
  entry.metadata = in.get_text();
  entry.fields = in.get_text();
  uint64_t steps = 0, episodes = 0;
  for (size_t left = in.expect(in.get<uint64_t>(), 44); left != 0; --left) {
    const PieceRun run{in.get<Id>(), PiecePlace::get(in), in.get<uint64_t>(), in.get<uint64_t>()};
    expect_intact(run.steps != 0 && run.steps <= kMaxHeld && run.episodes <= run.steps,
                  "an episode has an impossible number of steps");
    entry.runs.push_back(run);
    steps += run.steps;
    episodes += run.episodes;
  }
  const bool adds_up =
      before.steps + steps == header.steps && before.episodes + episodes == header.episodes;
  expect_intact(in.finish() == header.mark && (is_after_loss_ || (is_in_turn && adds_up)),
                "an episode is missing, or out of its place");
  expect_intact(entry.runs.empty() || fields_.empty() || entry.fields == fields_,
                "its episodes differ in their fields");
  return entry;
}

std::optional<Follower::Entry> Follower::next_entry(int descriptor, const Published& before) {
  return with_second_look([&] { return read_entry(descriptor, before); });
}

void Follower::note_loss(const Published& from, uint64_t steps, uint64_t episodes, bool is_known) {
  if (steps != 0 || !is_known)
    losses_.push_back({from.steps, steps, from.episodes, episodes, is_known});
  setting_.salt += 1;  // So that no later step seems to follow one from before.
}

// Moves on to the next entry whose header and list are intact. Returns false if there is none.
bool Follower::skip_damage(int descriptor) {
  Published lost = published_;
  bool is_known = false;  // whether `lost` is where the damage ends
  uint64_t at = published_.end;
  for (; (at = find_header(descriptor, at)) != 0; ++at) {
    std::optional<Entry> entry;
    is_after_loss_ = true;
    try {
      entry = read_entry(descriptor, {at});
    } catch (const FormatError&) {
      lost = after(*header_after(descriptor, at));
      is_known = true;
      continue;
    }
    if (!entry) break;
    Published before = after(entry->header);
    for (const PieceRun& run : entry->runs) {
      before.steps -= run.steps;
      before.episodes -= run.episodes;
    }
    note_loss(published_, before.steps - published_.steps, before.episodes - published_.episodes);
    published_ = {at, before.steps, before.episodes};
    return true;
  }
  note_loss(published_, lost.steps - published_.steps, lost.episodes - published_.episodes,
            is_known);
  // Between the last header that is intact and the end, whole entries may be gone.
  const uint64_t stop = at != 0 ? at : file_size(descriptor);
  if (is_known && stop >= EntryHeader::place_after(lost.end) + sizeof(EntryHeader)) {
    note_loss(lost, 0, 0, false);
  }
  published_.end = file_size(descriptor) + 512;
  return false;
}

std::optional<std::string> Follower::peek(int descriptor, size_t limit) {
  while (entries_ < limit) {
    std::optional<Entry> entry;
    try {
      entry = next_entry(descriptor, published_);
    } catch (const FormatError&) {
      if (!setting_.skips_damage) throw;
      if (skip_damage(descriptor)) continue;
    }
    if (!entry) break;
    if (!entry->runs.empty()) return fields_ = entry->fields;
    metadata_.push_back(entry->metadata);
    pass({.end = after(entry->header), .entries = 1, .last_header = entry->offset});
  }
  return std::nullopt;
}

// A mapping may reach past the file's end, so a file that grows needs few of them.
void Follower::map_up_to(int descriptor, uint64_t end) {
  if (!setting_.leaves_frames || (setting_.file && end <= setting_.file->mapping().end())) return;
  const uint64_t size = setting_.file && MappedFile::kMayPassTheEnd ? 2 * size_ : size_;
  setting_.file = std::make_shared<InputFile>(descriptor, size, setting_.path);
}

Follower::Steps Follower::read(int descriptor, size_t limit, const Store& receiver,
                               const FieldOrder& order) {
  // About so much is read before it is handed over.
  constexpr size_t kEnoughSteps = 16384, kEnoughBytes = size_t{16} << 20;
  Steps steps{.end = published_, .piece_bytes = piece_bytes_};
  RunReader reader(descriptor, receiver, order, steps.packet, steps.texts);
  while (entries_ + steps.entries < limit && steps.packet.steps.size() < kEnoughSteps &&
         (setting_.leaves_frames ? steps.piece_bytes - piece_bytes_
                                 : steps.end.end - published_.end) < kEnoughBytes) {
    const RunReader::Size before = reader.size();
    try {
      const std::optional<Entry> entry = next_entry(descriptor, steps.end);
      if (!entry || entry->runs.empty()) break;
      map_up_to(descriptor, entry->header.end);
      const RunReader::Room room{start_, entry->header.list, entry->header.index, index_.data(),
                                 setting_.file};
      steps.piece_bytes = read_runs(reader, room, *entry, steps.end, steps.piece_bytes);
      steps.end = after(entry->header);
      steps.last_header = entry->offset;
      steps.entries += 1;
      is_after_loss_ = false;
    } catch (const FormatError&) {
      if (steps.entries == 0) throw;
      reader.go_back(before);
      break;
    }
  }
  return steps;
}

// Pieces lie apart from each other, so all that are read have at most as many bytes as the file.
uint64_t Follower::read_runs(RunReader& reader, const RunReader::Room& room, const Entry& entry,
                             Published before, uint64_t piece_bytes) {
  for (const PieceRun& run : entry.runs) {
    const RunReader::Size size = reader.size();
    try {
      const Id stream = setting_.salt == 0
                            ? run.stream
                            : stream_of_writer(Random{setting_.salt}.next(), run.stream);
      piece_bytes += reader.read(run, stream, room, entry.header.end - piece_bytes);
    } catch (const FormatError&) {
      if (!setting_.skips_damage) throw;
      reader.go_back(size);
      note_loss(before, run.steps, run.episodes);
    }
    before.steps += run.steps;
    before.episodes += run.episodes;
  }
  return piece_bytes;
}

void Follower::pass(const Steps& steps) noexcept {
  if (steps.entries == 0) return;
  published_ = steps.end;
  entries_ += steps.entries;
  last_header_ = steps.last_header;
  piece_bytes_ = std::max(piece_bytes_, steps.piece_bytes);
  is_after_loss_ = false;
}

}  // namespace fastframes
