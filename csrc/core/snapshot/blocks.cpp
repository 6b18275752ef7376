#include "snapshot/blocks.hpp"

#include <array>

#include "kernels/kernels.hpp"
#include "support/errors.hpp"

namespace fastframes {
namespace {

constexpr size_t kPreamble = 16;    // magic, version, checksum
constexpr size_t kBlockHeader = 8;  // length, checksum
constexpr size_t kMaxBlock = size_t{1} << 20;
constexpr uint32_t kFramesMark = uint32_t{1} << 31;  // in place of the first block's length
// A block this small is still in cache when it is checked and copied.
constexpr size_t kWrittenBlock = size_t{256} << 10;

std::array<Byte, 8> magic_of(const Format& format) {
  return {0x89, 'F', 'F', format.letters[0], format.letters[1], '\r', '\n', 0x1a};
}

// It goes on from the block before, so blocks can't be dropped or reordered unnoticed.
uint32_t checksum(uint32_t crc, const Byte* length, const Byte* payload, size_t size) {
  return kernels().crc32c(kernels().crc32c(crc, length, 4), payload, size);
}

[[noreturn]] void cut_short() { refuse_damaged("it is cut short"); }

}  // namespace

BlockWriter::BlockWriter(Sink sink, const Format& format)
    : sink_(std::move(sink)), block_(kBlockHeader + kWrittenBlock), used_(kBlockHeader) {
  Byte preamble[kPreamble];
  store(preamble, magic_of(format));
  store(preamble + 8, format.version);
  store(preamble + 12, crc_ = kernels().crc32c(0, preamble, 12));
  sink_(preamble, kPreamble);
}

void BlockWriter::flush() {
  Byte* block = block_.data();
  const size_t size = used_ - kBlockHeader;
  store(block, static_cast<uint32_t>(size));
  store(block + 4, crc_ = checksum(crc_, block, block + kBlockHeader, size));
  sink_(block, std::exchange(used_, kBlockHeader));
}

void BlockWriter::write_across(const Byte* data, size_t size) {
  while (size != 0) {
    if (room() == 0) flush();
    const size_t part = std::min(size, room());
    write(data, part);
    data += part;
    size -= part;
  }
}

void BlockWriter::put_text(const std::string& text) {
  put<uint64_t>(text.size());
  write(text.data(), text.size());
}

void BlockWriter::announce_frames(uint64_t end) {
  Byte mark[kBlockHeader + sizeof end];
  store(mark, kFramesMark);
  store(mark + kBlockHeader, end);
  store(mark + 4, crc_ = checksum(crc_, mark, mark + kBlockHeader, sizeof end));
  sink_(mark, sizeof mark);
}

uint32_t BlockWriter::finish() {
  if (used_ != kBlockHeader) flush();
  flush();
  return crc_;
}

BlockReader::BlockReader(Origin origin, uint64_t file_size, const Format& format)
    : origin_(std::move(origin)),
      unread_(file_size),
      block_(std::min<uint64_t>(kMaxBlock, file_size)) {
  const std::array magic = magic_of(format);
  Byte preamble[kPreamble];
  const size_t start = std::min<uint64_t>(file_size, magic.size());
  fetch(preamble, start);
  if (!same_bytes(preamble, magic.data(), start)) {
    throw FormatError(std::string("is not a fastframes ") + format.name +
                      ", or its first bytes are damaged");
  }
  fetch(preamble + start, kPreamble - start);
  crc_ = kernels().crc32c(0, preamble, 12);
  expect_intact(crc_ == load<uint32_t>(preamble + 12), "its header fails its checksum");
  version_ = load<uint32_t>(preamble + 8);
  expect_intact(version_ != 0, "its format version is 0");
  if (version_ > format.version) {
    throw Unsuited("has the newer format version " + std::to_string(version_) +
                   ", but this fastframes reads up to version " + std::to_string(format.version) +
                   ": upgrade fastframes");
  }
  may_have_frames_ = magic == magic_of(kBufferFormat) && version_ >= 3;
}

BlockReader::BlockReader(std::span<const Byte> bytes, const Format& format)
    : BlockReader(
          [bytes](uint64_t offset, Byte* to, size_t size) {
            copy_value(to, bytes.data() + offset, size);
            return size;
          },
          bytes.size(), format) {}

void BlockReader::fetch(Byte* data, size_t size) {
  if (size > unread_ || origin_(position_, data, size) != size) cut_short();
  position_ += size;
  unread_ -= size;
}

void BlockReader::read_frames(uint64_t offset, Byte* data, size_t size) {
  if ((frames_ ? frames_ : origin_)(offset, data, size) != size) cut_short();
}

void BlockReader::skip_frames(const Byte* header) {
  Byte end[sizeof frames_end_];
  fetch(end, sizeof end);
  crc_ = checksum(crc_, header, end, sizeof end);
  expect_intact(crc_ == load<uint32_t>(header + 4), "its header fails its checksum");
  frames_end_ = load<uint64_t>(end);
  expect_intact(frames_end_ >= position_, "its frames end before they start");
  // The blocks are the last frames' padding.
  if (unread_ < kPadding || frames_end_ - position_ > unread_ - kPadding) cut_short();
  unread_ -= frames_end_ - position_;
  position_ = frames_end_;
}

void BlockReader::next_block() {
  Byte header[kBlockHeader];
  size_ = used_ = 0;
  fetch(header, kBlockHeader);
  if (std::exchange(may_have_frames_, false) && load<uint32_t>(header) == kFramesMark) {
    skip_frames(header);
    fetch(header, kBlockHeader);
  }
  const size_t size = load<uint32_t>(header);
  expect_intact(size <= kMaxBlock, "a block has an impossible length");
  fetch(block_.data(), size);
  crc_ = checksum(crc_, header, block_.data(), size);
  expect_intact(crc_ == load<uint32_t>(header + 4), "a block fails its checksum");
  size_ = size;
}

void BlockReader::read_across(Byte* data, size_t size) {
  while (size != 0) {
    if (used_ == size_) next_block();
    expect_intact(size_ != 0, "its content ends early");
    const size_t part = std::min(size, size_ - used_);
    read(data, part);
    data += part;
    size -= part;
  }
}

size_t BlockReader::expect(uint64_t count, size_t item_size) const {
  if (count > bytes_left() / item_size) cut_short();
  return count;
}

bool BlockReader::get_bool() {
  const auto value = get<Byte>();
  expect_intact(value <= 1, "a flag has an unknown value");
  return value;
}

std::string BlockReader::get_text() {
  std::string text(expect(get<uint64_t>(), 1), '\0');
  read(text.data(), text.size());
  return text;
}

uint32_t BlockReader::finish(bool may_grow) {
  const bool all_used = used_ == size_;
  next_block();
  expect_intact(
      all_used && size_ == 0 && (unread_ == 0 || (may_grow && version_ >= kFirstGrowingVersion)),
      "it has bytes past its end");
  return crc_;
}

}  // namespace fastframes
