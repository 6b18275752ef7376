#include "records/record.hpp"

#include "support/errors.hpp"

namespace fastframes {

RecordHeader checked_header(const Byte* record, const Byte* end, size_t frame_size) {
  const RecordHeader header = parse_header(record, frame_size);
  expect_intact(header.body <= end && header.count <= static_cast<size_t>(end - header.body),
                "a frame is longer than its record");
  return header;
}

}  // namespace fastframes
