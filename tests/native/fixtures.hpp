// A synthetic game, and plain ways to drive a Replay with it.
#pragma once

#include <cstdio>
#include <vector>

#include "codec/video_planes.hpp"
#include "growth/follower.hpp"
#include "replay/replay.hpp"
#include "snapshot/snapshot.hpp"
#include "wire/compressed_batch.hpp"
#include "wire/writer.hpp"

namespace testing {

using namespace fastframes;
using Bytes = std::vector<Byte>;

struct Step {
  Bytes obs, next_obs;
  Id stream = 0;
  bool terminated = false;
  bool operator==(const Step&) const = default;
};

// One stream's play: mostly small changes, with still screens, flashes, noise, jumps, ends and
// stretches that look like a camera's. `as_floats` gives k / 255, but for a stray value now and
// then.
class Game {
 public:
  Game(StackShape shape, Id stream, uint64_t seed, bool as_floats = false);
  Step step();

 private:
  void advance();
  void film(Bytes& frame);
  Bytes observe() const;

  StackShape shape_;
  Id stream_;
  Random random_;
  std::vector<Bytes> frames_;
  bool as_floats_;
  size_t noisy_steps_ = 0, filmed_steps_ = 0;
};

// One observation field of `shape`. The columns are the reward and the stream.
Config config_for(StackShape shape, size_t capacity, bool as_floats = false);

// The same for a field of RGB, and the RGB that a frame of its planes stands for.
Config video_config(VideoShape shape, size_t capacity);
Bytes rgb_of(VideoShape shape, Narrowing video, const Bytes& planes);

// Steps laid out as the arrays of one add. Making it allocates, and `steps` does not.
class Arrays {
 public:
  explicit Arrays(const std::vector<Step>& steps);
  Arrays(size_t count, size_t observation_size);
  Arrays(const Arrays&) = delete;

  Steps steps() const;
  Outputs outputs();
  Request sequences(size_t length) {
    Request request(outputs());
    request.length = length;
    return request;
  }
  Step operator[](size_t i) const;

  std::vector<Id> ids;

 private:
  size_t size_;
  Bytes obs_, next_obs_, rewards_, streams_, terminated_;
  Source sources_[4];
  Byte* targets_[4];
};

class TemporaryFile {
 public:
  explicit TemporaryFile(const Bytes& bytes);
  TemporaryFile(const TemporaryFile&) = delete;
  ~TemporaryFile();
  int descriptor() const;
  // Another, since on Windows a descriptor has one position for reading and writing.
  int for_reading() const;

 private:
  std::string path_;
  FILE *file_, *reader_;
};

// Takes all entries that are new.
void follow(Follower& follower, const TemporaryFile& file, Replay& replay);

BlockWriter::Sink sink_to(Bytes& bytes);
Bytes saved(Replay& replay);
std::unique_ptr<Replay> loaded(const Config& config, const Bytes& file);
// The same, with the frames left in a file that has these bytes.
std::unique_ptr<Replay> on_disk(const Config& config, const Bytes& file);
std::shared_ptr<const InputFile> input_file(const Bytes& bytes);
// A buffer file's content starts with a u32 count of the bytes of its frames, and those bytes.
Bytes file_of(const Bytes& content, const Format& format = kBufferFormat);
Bytes content_of(const Bytes& file);
// Blocks with this payload, and nothing else.
Bytes blocks_of(const Bytes& payload, const Format& format = kBufferFormat);

Bytes flushed(Writer& writer, uint64_t identity);
Packet parsed_packet(const Store& receiver, const Bytes& packet);
Id ingested(Replay& replay, const Bytes& packet);

Bytes compressed_batch(Replay& replay, size_t count, Horizon horizon);
CompressedRows parsed_batch(const Replay& receiver, const Bytes& batch);

}  // namespace testing
