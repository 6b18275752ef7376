#pragma once

#include "replay/store/config.hpp"
#include "support/input_file.hpp"

namespace fastframes {

// Of `size` bytes of float32. Throws std::invalid_argument.
void require_finite_reward(const Byte* reward, size_t size);

// What a row has in place of a value that stays in a dataset's file. There the value lies among the
// checksummed blocks of the index, so the header of the next block may come in the middle of it.
struct ValueInFile {
  const InputFile* file;
  uint64_t offset;
  uint32_t left_in_block;
  uint32_t fingerprint;
};

// Where a row keeps its reward, its action and its extras: one after the other, as *stored* bytes.
class Columns {
 public:
  struct Column {
    size_t offset, size;  // in the stored bytes, and of the value
    bool is_in_file;

    size_t stored_size() const { return is_in_file ? sizeof(ValueInFile) : size; }
  };

  // The reward always stays in memory, since returns sum it.
  explicit Columns(const std::vector<Field>& fields, bool leaves_large_in_file = false);

  std::span<const Column> all() const { return columns_; }
  size_t nbytes() const { return nbytes_; }
  size_t stored_bytes() const { return stored_bytes_; }
  size_t bytes_in_file() const { return bytes_in_file_; }

  // Call in each thread before a batch of the calls below.
  void prepare() const {
    if (bytes_in_file_ != 0) InputFile::guard_copies();
  }
  // These throw std::invalid_argument if the file has changed.
  static void copy(const Column& column, const Byte* stored, Byte* to) {
    column.is_in_file ? fetch(column, stored, to)
                      : copy_value(to, stored + column.offset, column.size);
  }
  // All values one after the other, in `memory` if some had to be fetched.
  const Byte* values(const Byte* stored, ByteVector& memory) const;
  // Has the disk start reading a value that is in a file.
  static void ask_for(const Column& column, const Byte* stored);

 private:
  static void fetch(const Column& column, const Byte* stored, Byte* to);

  std::vector<Column> columns_;
  size_t nbytes_ = 0, stored_bytes_ = 0, bytes_in_file_ = 0;
};

}  // namespace fastframes
