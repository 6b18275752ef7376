#include "replay/store/columns.hpp"

#include <cmath>
#include <stdexcept>
#include <string>

#include "codec/fingerprint.hpp"

namespace fastframes {

void require_finite_reward(const Byte* reward, size_t size) {
  for (size_t at = 0; at + sizeof(float) <= size; at += sizeof(float)) {
    const auto value = load<float>(reward + at);
    if (std::isfinite(value)) continue;
    throw std::invalid_argument("reward must be finite, but is " + std::to_string(value) +
                                ". Pass 0 for a step that has none, or leave the step out");
  }
}

Columns::Columns(const std::vector<Field>& fields, bool leaves_large_in_file) {
  for (const Field& field : fields) {
    const bool is_in_file =
        leaves_large_in_file && !columns_.empty() && field.size >= InputFile::kSmallestLeft;
    columns_.push_back({stored_bytes_, field.size, is_in_file});
    stored_bytes_ += columns_.back().stored_size();
    nbytes_ += field.size;
    bytes_in_file_ += is_in_file ? field.size : 0;
  }
}

const Byte* Columns::values(const Byte* stored, ByteVector& memory) const {
  if (bytes_in_file_ == 0) return stored;
  Byte* const first = memory.scratch(nbytes_);
  Byte* to = first;
  for (const Column& column : columns_) copy(column, stored, std::exchange(to, to + column.size));
  return first;
}

void Columns::ask_for(const Column& column, const Byte* stored) {
  const auto value = load<ValueInFile>(stored + column.offset);
  MappedFile::ask_for({value.file->mapping().at(value.offset), column.size});
}

// A block's length is read from the file as it is now. If that is wrong, so is the fingerprint.
void Columns::fetch(const Column& column, const Byte* stored, Byte* to) {
  const auto value = load<ValueInFile>(stored + column.offset);
  const InputFile& file = *value.file;
  uint64_t offset = value.offset;
  const auto take = [&](Byte* into, size_t size) {
    if (size == 0 || size > file.mapping().end() - offset) file.refuse_changed();
    file.copy({file.mapping().at(std::exchange(offset, offset + size)), size}, into);
  };
  size_t done = std::min<size_t>(value.left_in_block, column.size);
  if (done != 0) take(to, done);
  while (done < column.size) {
    Byte header[8];
    take(header, sizeof header);
    const size_t size = std::min<size_t>(load<uint32_t>(header), column.size - done);
    take(to + std::exchange(done, done + size), size);
  }
  if (fingerprint({to, column.size}) != value.fingerprint) file.refuse_changed();
}

}  // namespace fastframes
