#include "growth/entry_log.hpp"

#include "support/files.hpp"

namespace fastframes {

EntryLog::EntryLog(int descriptor, std::string path, const Published& published)
    : descriptor_(descriptor), path_(std::move(path)), published_(published) {
  rewind(0);
}

void EntryLog::write_at(uint64_t offset, std::span<const Byte> bytes) const {
  if (!write_file_at(descriptor_, offset, bytes)) {
    throw_system_error("nothing of this call was stored, since '" + path_ + "' takes no more");
  }
}

void EntryLog::write_header(EntryHeader header, bool with_padding) const {
  const uint64_t place = EntryHeader::place_after(published_.end);
  const size_t padding = with_padding ? place - published_.end : 0;
  Byte bytes[2 * sizeof header] = {};
  header.checksum = header.checksum_at(place);
  store(bytes + padding, header);
  write_at(place - padding, {bytes, padding + sizeof header});
}

uint64_t EntryLog::append(std::span<const Byte> bytes) {
  if (cursor_ == 0) {
    write_header({}, true);
    cursor_ = EntryHeader::place_after(published_.end) + sizeof(EntryHeader);
  }
  cursor_ = std::max(cursor_, junk_end_);
  write_at(cursor_, bytes);
  return std::exchange(cursor_, cursor_ + bytes.size());
}

uint64_t EntryLog::append_frames(std::span<const Byte> bytes) {
  pieces_from_ = 0;
  return append(bytes);
}

PiecePlace EntryLog::append_blocks(const Format& format,
                                   const std::function<void(BlockWriter&)>& write) {
  blocks_.truncate(0);
  BlockWriter out([&](const Byte* data, size_t size) { blocks_.append(data, size); }, format);
  write(out);
  const uint32_t checksum = out.finish();
  const uint64_t offset = append({blocks_.data(), blocks_.size()});
  if (pieces_from_ == 0) pieces_from_ = offset;
  return {offset, blocks_.size(), checksum};
}

PiecePlace EntryLog::append_piece(const std::function<void(BlockWriter&)>& write) {
  return append_blocks(kPieceFormat, write);
}

void EntryLog::publish(std::span<const PieceRun> runs, const std::string& fields,
                       const std::string& metadata) {
  if (!file_has_name(descriptor_)) {
    errno = ENOENT;
    throw_system_error("'" + path_ + "' was deleted or replaced, so nothing more can be published");
  }
  Published next = published_;
  const PiecePlace list = append_blocks(kListFormat, [&](BlockWriter& out) {
    out.put(published_.mark);
    out.put_text(metadata);
    out.put_text(fields);
    out.put<uint64_t>(runs.size());
    for (const PieceRun& run : runs) {
      out.put(run.stream);
      run.last.put(out);
      out.put(run.steps);
      out.put(run.episodes);
      next.steps += run.steps;
      next.episodes += run.episodes;
    }
  });
  next.end = cursor_;
  next.mark = list.checksum;
  write_header({.index = pieces_from_,
                .list = list.offset,
                .end = next.end,
                .steps = next.steps,
                .episodes = next.episodes,
                .mark = next.mark},
               false);
  published_ = next;
  cursor_ = pieces_from_ = 0;
}

// Windows cannot cut a file that a reader has mapped. The bytes then become part of the next entry.
void EntryLog::rewind(uint64_t cursor) noexcept {
  cursor_ = cursor > published_.end ? cursor : 0;
  pieces_from_ = 0;
  const uint64_t end = std::max(cursor_, published_.end), size = file_size(descriptor_);
  junk_end_ = size <= end || cut_file(descriptor_, end) ? 0 : size;
}

}  // namespace fastframes
