#include "fixtures.hpp"

#include <doctest/doctest.h>

#include <cstdio>
#include <filesystem>
#include <random>

#include "support/files.hpp"

namespace testing {

Game::Game(StackShape shape, Id stream, uint64_t seed, bool as_floats)
    : shape_(shape),
      stream_(stream),
      random_{seed},
      frames_(shape.count, Bytes(shape.outer * shape.inner)),
      as_floats_(as_floats),
      filmed_steps_(seed % 3 == 1 ? 40 : 0) {}

// A rough surface under flickering light, which now and then stands still or moves.
void Game::film(Bytes& frame) {
  const uint64_t event = random_.below(10);
  if (event == 0) return;
  const bool moves = event == 1 || frame == Bytes(frame.size());
  size_t level = random_.next();
  for (Byte& byte : frame) {
    level += random_.below(8) - 4;
    byte = static_cast<Byte>(moves ? level : byte - random_.below(2));
  }
}

void Game::advance() {
  Bytes frame = frames_.back();
  const uint64_t event = filmed_steps_ != 0 ? 19 : random_.below(100);
  if (filmed_steps_ != 0) --filmed_steps_, film(frame);
  if (event == 9) filmed_steps_ = random_.below(90);
  if (event == 0) noisy_steps_ = random_.below(20);
  if (event < 4) std::fill(frame.begin(), frame.end(), static_cast<Byte>(random_.next()));
  for (size_t i = 0; event == 4 && i < frame.size(); ++i) frame[i] = static_cast<Byte>(i % 67 / 9);
  if (event == 5 || event == 6) {  // a line, which makes a run
    const size_t begin = random_.below(frame.size()), length = random_.below(400);
    for (size_t i = begin; i < frame.size() && i < begin + length; ++i) frame[i] ^= 0x55;
  }
  if (event == 7 || event == 8) {  // a grain, which makes a dense delta
    for (size_t i = 0; i < frame.size(); i += 7) frame[i] ^= 1;
  }
  size_t changes = event < 20 ? 0 : random_.below(12);
  if (noisy_steps_ != 0) --noisy_steps_, changes = 4 * frame.size();
  while (changes-- != 0) frame[random_.below(frame.size())] = static_cast<Byte>(random_.next());
  frames_.erase(frames_.begin());
  frames_.push_back(frame);
}

Bytes Game::observe() const {
  std::vector<const Byte*> frames;
  for (const Bytes& frame : frames_) frames.push_back(frame.data());
  Bytes stack(shape_.count * frames_[0].size());
  kPortableKernels.join(frames.data(), shape_, stack.data());
  if (!as_floats_) return stack;
  Bytes floats(4 * stack.size());
  for (size_t i = 0; i < stack.size(); ++i)
    store(&floats[4 * i], static_cast<float>(stack[i]) / 255);
  if (stack[0] == 77) store(&floats[0], -0.0f);
  return floats;
}

Step Game::step() {
  if (random_.below(150) == 0) advance();  // a jump with no flag
  Step step{observe(), {}, stream_, random_.below(150) == 0};
  advance();
  if (random_.below(50) == 0) advance();  // a stack that does not slide
  step.next_obs = observe();
  return step;
}

Config config_for(StackShape shape, size_t capacity, bool as_floats) {
  Config config;
  const auto signed_size = [](size_t size) { return static_cast<std::intptr_t>(size); };
  config.observations = {
      {{signed_size(shape.outer), signed_size(shape.count), signed_size(shape.inner)},
       1,
       shape.outer * shape.count * shape.inner}};
  if (shape.outer == 1 && shape.inner % 67 == 0) {  // an image, whose stripes then run down
    config.observations[0].shape = {signed_size(shape.count), signed_size(shape.inner / 67), 67};
  }
  config.observations[0].width_axis = shape.outer == 1 ? 2 : 0;
  if (as_floats) {
    config.observations[0].item_size = 4;
    config.observations[0].size *= 4;
    config.observations[0].is_float32 = true;
  }
  config.columns = {{{}, 4, 4}, {{}, 8, 8}};
  config.capacity = capacity;
  config.alpha = 0.6;
  return config;
}

Arrays::Arrays(size_t count, size_t observation_size)
    : ids(count),
      size_(observation_size),
      obs_(count * size_),
      next_obs_(obs_),
      rewards_(4 * count),
      streams_(8 * count),
      terminated_(count),
      sources_{{obs_.data(), static_cast<std::intptr_t>(size_)},
               {next_obs_.data(), static_cast<std::intptr_t>(size_)},
               {rewards_.data(), 4},
               {streams_.data(), 8}},
      targets_{obs_.data(), next_obs_.data(), rewards_.data(), streams_.data()} {}

Arrays::Arrays(const std::vector<Step>& steps) : Arrays(steps.size(), steps[0].obs.size()) {
  for (size_t i = 0; i < steps.size(); ++i) {
    copy_value(&obs_[i * size_], steps[i].obs.data(), size_);
    copy_value(&next_obs_[i * size_], steps[i].next_obs.data(), size_);
    store(&streams_[8 * i], steps[i].stream);
    terminated_[i] = steps[i].terminated;
  }
}

Steps Arrays::steps() const {
  Steps steps;
  steps.count = ids.size();
  steps.obs = {sources_, 1};
  steps.next_obs = {sources_ + 1, 1};
  steps.columns = {sources_ + 2, 2};
  steps.terminated = {terminated_.data(), 1};
  steps.streams = sources_[3];
  return steps;
}

Outputs Arrays::outputs() {
  return {.obs = {targets_, 1},
          .next_obs = {targets_ + 1, 1},
          .columns = {targets_ + 2, 2},
          .terminated = terminated_.data(),
          .ids = reinterpret_cast<Byte*>(ids.data())};
}

Step Arrays::operator[](size_t i) const {
  const auto row = [&](const Bytes& all) {
    return Bytes(&all[i * size_], &all[i * size_] + size_);
  };
  return {row(obs_), row(next_obs_), load<Id>(&streams_[8 * i]), terminated_[i] != 0};
}

BlockWriter::Sink sink_to(Bytes& bytes) {
  return [&bytes](const Byte* data, size_t size) { bytes.insert(bytes.end(), data, data + size); };
}

Bytes saved(Replay& replay) {
  Bytes file;
  size_t position = 0;
  const auto write = [&](const Byte* data, size_t size) {
    file.resize(std::max(file.size(), position + size));
    copy_value(file.data() + std::exchange(position, position + size), data, size);
  };
  save(replay, {write, [&](uint64_t offset) { position = offset; }}, [](BlockWriter&) {});
  return file;
}

std::unique_ptr<Replay> loaded(const Config& config, const Bytes& file) {
  BlockReader reader(file, kBufferFormat);
  auto replay = load(config, reader);
  reader.finish();
  return replay;
}

Config video_config(VideoShape shape, size_t capacity) {
  Config config = config_for({1, 1, 6 * shape.pairs * shape.width}, capacity);
  config.observations[0].shape = {std::intptr_t(2 * shape.pairs), std::intptr_t(shape.width), 3};
  config.observations[0].width_axis = 1;
  return config;
}

Bytes rgb_of(VideoShape shape, Narrowing video, const Bytes& planes) {
  const Colours by = colours_of(video);
  Bytes rgb;
  each_strip(shape, planes.data(), [&](const VideoStrip& strip) {
    for (size_t row = 0; row < 2 * strip.pairs; ++row) {
      const VideoRows rows = strip.rows(row / 2);
      for (size_t x = 0; x < shape.width; ++x) {
        const int y = term_of((row % 2 ? rows.lower : rows.upper)[x] - by.black, by.luma);
        const int u = rows.chroma[x / 2] - 128, v = rows.chroma[(shape.width + x) / 2] - 128;
        for (const int own : {term_of(v, by.red_v), term_of(u, by.green_u) + term_of(v, by.green_v),
                              term_of(u, by.blue_u)}) {
          rgb.push_back(static_cast<Byte>(std::clamp(y + own, 0, 255)));
        }
      }
    }
    return true;
  });
  return rgb;
}

TemporaryFile::TemporaryFile(const Bytes& bytes) {
  const std::string name = "fastframes-" + std::to_string(std::random_device()());
  path_ = (std::filesystem::temp_directory_path() / name).string();
  file_ = std::fopen(path_.c_str(), "w+bx");
  reader_ = std::fopen(path_.c_str(), "rb");
  REQUIRE((file_ && reader_));
  REQUIRE(write_file_at(descriptor(), 0, bytes));
}

TemporaryFile::~TemporaryFile() {
  std::fclose(file_);
  std::fclose(reader_);
  std::remove(path_.c_str());
}

int TemporaryFile::descriptor() const { return fileno(file_); }
int TemporaryFile::for_reading() const { return fileno(reader_); }

std::shared_ptr<const InputFile> input_file(const Bytes& bytes) {
  const TemporaryFile file(bytes);
  return std::make_shared<InputFile>(file.descriptor(), bytes.size(), "temporary");
}

void follow(Follower& follower, const TemporaryFile& file, Replay& replay) {
  const FieldOrder order(replay.config());
  while (follower.peek(file.for_reading(), ~size_t{0})) {
    const auto steps = follower.read(file.for_reading(), ~size_t{0}, replay.store(), order);
    replay.take_stored(steps.packet, follower.leaves_frames());
    follower.pass(steps);
  }
}

std::unique_ptr<Replay> on_disk(const Config& config, const Bytes& file) {
  BlockReader reader(file, kBufferFormat);
  Loading loading;
  loading.file = input_file(file);
  auto replay = load(config, reader, loading);
  reader.finish();
  return replay;
}

Bytes blocks_of(const Bytes& payload, const Format& format) {
  Bytes file;
  BlockWriter writer(sink_to(file), format);
  writer.write(payload.data(), payload.size());
  writer.finish();
  return file;
}

Bytes file_of(const Bytes& content, const Format& format) {
  if (format.letters[0] != 'R' || content.size() < 4) return blocks_of(content, format);
  const size_t frames = std::min<size_t>(load<uint32_t>(content.data()), content.size() - 4);
  Bytes file;
  BlockWriter writer(sink_to(file), format);
  if (frames != 0) writer.announce_frames(Spill::kFirstOffset + frames);
  file.insert(file.end(), content.data() + 4, content.data() + 4 + frames);
  writer.write(content.data() + 4 + frames, content.size() - 4 - frames);
  writer.finish();
  return file;
}

Bytes content_of(const Bytes& file) {
  Bytes content;
  const Byte* block = &file[16];
  if (file[3] == 'R') content.resize(4);
  if (load<uint32_t>(block) == uint32_t{1} << 31) {
    block = &file[load<uint64_t>(block + 8)];
    content.insert(content.end(), &file[Spill::kFirstOffset], block);
    store(content.data(), static_cast<uint32_t>(content.size() - 4));
  }
  for (; const size_t size = load<uint32_t>(block); block += 8 + size) {
    content.insert(content.end(), block + 8, block + 8 + size);
  }
  return content;
}

Bytes flushed(Writer& writer, uint64_t identity) {
  Bytes packet;
  writer.write_packet(identity, sink_to(packet));
  REQUIRE(packet.size() <= writer.packet_bound());
  writer.next_packet();
  return packet;
}

Packet parsed_packet(const Store& receiver, const Bytes& packet) {
  BlockReader in(packet, kPacketFormat);
  std::string fields;
  const PacketHeader header = get_packet_header(in, fields);
  return get_packet_body(in, header, receiver, FieldOrder(receiver.config()));
}

Id ingested(Replay& replay, const Bytes& packet) {
  Packet parsed = parsed_packet(replay.store(), packet);
  return replay.ingest(parsed);
}

Bytes compressed_batch(Replay& replay, size_t count, Horizon horizon) {
  Bytes batch;
  sample_compressed(replay, count, horizon, "", sink_to(batch));
  return batch;
}

CompressedRows parsed_batch(const Replay& receiver, const Bytes& batch) {
  CompressedRows rows(receiver.store());
  BlockReader in(batch, kBatchFormat);
  in.get_text();
  rows.append(in, FieldOrder(receiver.config()));
  return rows;
}

}  // namespace testing
