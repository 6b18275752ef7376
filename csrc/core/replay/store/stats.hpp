#pragma once

#include <map>
#include <string_view>

#include "replay/store/store.hpp"

namespace fastframes {

struct FieldStats {
  Layout layout;
  size_t frames = 0;
  size_t nbytes = 0;
  size_t narrowed = 0;   // frames of floats that are stored as bytes
  size_t as_planes = 0;  // frames of RGB that are stored as a video's planes
  std::map<std::string_view, size_t> records{};  // frames by their kind of key, or else of link
};

// What a store holds, and where its bytes are. Collecting it visits every row.
struct Stats {
  explicit Stats(const Store& store);

  size_t transitions = 0, episodes = 0, streams = 0, chunks = 0;
  size_t frame_bytes = 0, column_bytes = 0, index_bytes = 0, working_bytes = 0, priority_bytes = 0;
  size_t mapped_bytes = 0;  // those of the frames and columns that are in files
  std::vector<FieldStats> fields;
};

}  // namespace fastframes
