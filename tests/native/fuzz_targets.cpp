#include "fuzz_targets.hpp"

#include <doctest/doctest.h>

#include <map>

#include "codec/read_plan.hpp"
#include "codec/track_reader.hpp"
#include "growth/entry_log.hpp"
#include "snapshot/track_io.hpp"
#include "support/errors.hpp"

namespace testing {
namespace {

constexpr StackShape kFuzzShapes[] = {{1, 4, 201}, {131, 4, 1}, {50, 3, 3},   {1, 1, 257},
                                      {1, 4, 5},   {300, 2, 3}, {1, 2, 2211}, {1, 2, 134}};
constexpr uint64_t kWriter = 7;

// Upright bars over an image 67 bytes wide, which makes its keys edges with rows.
void draw_bars(std::vector<Step>& steps) {
  for (Step& step : steps) {
    for (Bytes* stack : {&step.obs, &step.next_obs}) {
      for (size_t i = 0; i < stack->size(); ++i) (*stack)[i] ^= static_cast<Byte>(i % 67 / 3 * 11);
    }
  }
}

// The options of one input, and valid things to mix with its payload.
struct Setting {
  explicit Setting(Byte choice)
      : config(config_for(kFuzzShapes[choice % 8], choice & 8 ? 9 : 300, choice % 9 == 5)) {
    constexpr VideoShape kVideo{34, 8};
    const bool as_floats = config.observations[0].is_float32, as_video = choice % 9 == 7;
    const StackShape shape = as_video ? StackShape{1, 1, 3 * 34 * 8} : kFuzzShapes[choice % 8];
    if (as_video) config = video_config(kVideo, config.capacity);
    config.prioritized = choice & 16;
    config.observations[0].codec = choice & 32 ? static_cast<Codec>(1 + choice % 2) : Codec::kDelta;
    if (choice & 64) config.max_bytes = 40'000;
    Game games[] = {{shape, 0, choice, as_floats}, {shape, 1, choice + 999u, as_floats}};
    const auto play = [&](size_t count) {
      std::vector<Step> some;
      while (count-- != 0) some.push_back(games[count % 3 == 0].step());
      if (choice & 16 && !as_floats && shape.inner % 67 == 0) draw_bars(some);
      for (size_t i = 0; as_video && i < some.size(); ++i) {
        for (Bytes* frame : {&some[i].obs, &some[i].next_obs}) {
          *frame = rgb_of(kVideo, kNarrowings[3 + choice / 9 % 3], *frame);
        }
      }
      return some;
    };
    Writer writer(config, "");
    for (Bytes& packet : packets) {
      const Arrays arrays(play(choice < 32 ? 30 : 6));  // Long ones meet the rarer records.
      const double priority = 0.5 + choice % 3;
      Steps added = arrays.steps();
      if (choice % 2) added.priorities = {reinterpret_cast<const Byte*>(&priority)};
      writer.add(added);
      packet = flushed(writer, kWriter);
    }
    Replay replay(config, 0);
    replay.add(Arrays(play(choice % 5 == 0 ? 40 : 5)).steps());
    ingested(replay, packets[0]);
    file = saved(replay);
    steps = play(3);
  }

  size_t size() const { return config.observations[0].size; }

  Config config;
  Bytes packets[3];
  Bytes file;  // It has taken the first packet.
  std::vector<Step> steps;
};

const Setting& setting_for(Byte choice) {
  static std::map<Byte, Setting> all;
  return all.try_emplace(choice % 128, choice % 128).first->second;
}

template <bool (*Run)(const Setting&, Byte, const Bytes&)>
bool run(const Byte* data, size_t size) {
  if (size < 2) return false;
  const Kernels* set = available_kernels(data[1] % 4);
  select_kernels(set ? set->name : "portable");
  const bool accepted = Run(setting_for(data[0]), data[1], Bytes(data + 2, data + size));
  select_kernels(available_kernels(0)->name);
  return accepted;
}

template <Bytes (*Payload)(const Setting&, Byte)>
std::vector<Bytes> seeds() {
  std::vector<Bytes> all;
  for (Byte i = 0; i < 48; ++i) {
    const Byte head[] = {static_cast<Byte>(i * 11 % 128), static_cast<Byte>(i / 3 + 1)};
    Bytes& seed = all.emplace_back(Payload(setting_for(head[0]), head[1]));
    seed.insert(seed.begin(), head, head + 2);
  }
  return all;
}

// Whether the call succeeded. Only the errors that Python sees as ValueError are let off.
template <class Call>
bool attempt(Call call) {
  try {
    return call(), true;
  } catch (const std::invalid_argument&) {
    return false;
  }
}

// A buffer that took forged bytes must stay safe in every call, and must save a file that loads.
void use(Replay& replay, const Setting& setting) {
  const Rows& rows = replay.store().rows();
  Arrays batch(6, setting.size());
  const Byte flags[] = {1, 0};
  attempt([&] { replay.sample(6, {3, 0.9}, 0.4, batch.outputs()); });
  attempt([&] { replay.sample_sequences(2, Boundary::kCross, {2, 1}, 0.4, batch.sequences(3)); });
  if (rows.size() != 0) replay.episode_ids(rows.end() - 1);
  for (const Byte& flag : flags) {
    const Id ids[] = {rows.first(), rows.end() - 2, rows.end() - 1};
    attempt([&] { replay.update({ids, {}, {&flag, 0}, {}}); });
  }
  attempt([&] { ingested(replay, setting.packets[2]); });
  attempt([&] { replay.add(Arrays(setting.steps).steps()); });
  attempt([&] { replay.sample_sequences(2, Boundary::kStop, {2, 1}, 0.4, batch.sequences(3)); });
  attempt([&] {
    Request deferred(batch.outputs());
    deferred.is_deferred = true;
    replay.sample(6, {2, 0.9}, 0.4, deferred).run();
  });
  attempt([&] {
    Packet contents = replay.contents(FieldOrder(setting.config));
    replay.extend(contents);
  });
  Bytes compressed;
  if (attempt([&] { compressed = compressed_batch(replay, 6, {2, 0.9}); })) {
    const CompressedRows parsed = parsed_batch(replay, compressed);
    attempt([&] { parsed.gather(batch.outputs(), nullptr).run(); });
  }
  REQUIRE(rows.size() <= setting.config.capacity);
  loaded(setting.config, saved(replay));
}

// A file on disk is checked as it is read, so any of these may be refused.
void use_on_disk(Replay& replay, const Setting& setting) {
  Arrays batch(6, setting.size());
  attempt([&] { replay.sample(6, {3, 0.9}, 0.4, batch.outputs()); });
  attempt([&] { replay.sample_sequences(2, Boundary::kCross, {2, 1}, 0.4, batch.sequences(3)); });
  Config config = setting.config;
  config.prioritized = false, config.capacity = kMaxHeld;
  Replay subset(config, 0);
  std::vector<Id> ids;
  for (Id id = replay.store().rows().first(); id < replay.store().rows().end(); ++id) {
    if (id % 5 != 0) ids.push_back(id);
  }
  subset.borrow(replay, FieldOrder(config), ids);
  Bytes file;
  if (attempt([&] { file = saved(subset); })) loaded(config, file);
}

// Forged frames would only fail their checksums. So these are put into a track as it lies in a
// file, with the right ones, and each observation is read alone, twice, in an order that `choice`
// sets.
void read_as_extent(Track& track, size_t count, size_t size, Byte choice) {
  TrackView view = track.view();
  Extent extent;
  extent.checksums = checksums_of(view);
  extent.file = input_file({0});  // Only its name is used.
  extent.marks = std::vector<std::atomic<uint32_t>>(view.frame_count(count));
  extent.unmarked = extent.marks.size();
  view.extent = &extent;
  Bytes output(size);
  TrackReader reader;
  for (size_t i = 0; i < 2 * count; ++i) {
    const Target target{(choice + i * 7) % count, output.data()};
    attempt([&] { reader.read(view, {&target, 1}); });
  }
}

// A forged picture need not have the pixels that the transform expects.
void read_transformed(const TrackView& track, const Field& field, size_t count, Byte choice) {
  const size_t values = field.size / field.item_size,
               channels = choice & 8 && values % 3 == 0 ? 3 : 1;
  size_t width = VideoShape::of(field).width != 0 ? VideoShape::of(field).width : 40;
  while (values / channels % width != 0) --width;
  const size_t height = values / channels / width;
  const Transform transform(
      {1, height, width, channels, field.item_size, field.is_float32 ? 'f' : 'u'},
      {height, width, 2, true, (choice & 16) != 0});
  Bytes output(transform.output_size());
  TrackReader reader(choice & 4);
  for (size_t i = 0; i < count; ++i) {
    const Target target{i, output.data(), transform.window(choice + i)};
    attempt([&] { reader.read(track, {&target, 1}, &transform); });
  }
}

// A payload is the number of observations less one, and a track. Some fields have no bytes.
bool run_chunk(const Setting& setting, Byte choice, const Bytes& payload) {
  const Field field = choice >= 224 ? Field{{4, 0}, 1, 0} : setting.config.observations[0];
  const Bytes file = blocks_of(payload, kPacketFormat);
  BlockReader in(file, kPacketFormat);
  Track track, slice;
  size_t count = 0;
  if (!attempt([&] {
        count = in.get<Byte>() + size_t{1};
        get_track(in, LayoutFinder(field), count, track);
      })) {
    const bool has_index = count != 0 && track.data.size() != 0 &&
                           attempt([&] { track.view().validate_index(count); });
    if (has_index) read_as_extent(track, count, field.size, choice);
    return false;
  }
  // Each output is a block of its own and has no padding, so that a stray write is seen.
  std::vector<Bytes> outputs(count, Bytes(field.size));
  std::vector<Target> targets;
  for (size_t i = 0; i < count; ++i) targets.push_back({i, outputs[i].data()});
  TrackReader reader(choice & 4);
  const bool decoded = attempt([&] { reader.read(track.view(), targets); });
  if (field.size != 0 && count <= 8) read_transformed(track.view(), field, count, choice);
  for (size_t i = 0; i < count; i += 1 + count / 8) {
    attempt([&] { reader.read(track.view(), {&targets[i], 1}); });
    const size_t place = cut_slice(track.view(), i, i, slice);
    slice.view().validate(place + 1);
  }
  return decoded;
}

// The longest chunk of the packet that is the seed for the same choices.
struct SeedChunk {
  SeedChunk(const Setting& setting, Byte choice)
      : packet(parsed_packet(Store(setting.config), setting.packets[1 + choice % 2])) {
    for (size_t i = 0; i < packet.chunks.size(); ++i) {
      if (packet.chunks[i].steps <= steps) continue;
      steps = packet.chunks[i].steps;
      track = packed_view(packet.tracks[i]);
    }
  }

  Packet packet;
  uint32_t steps = 0;
  TrackView track;
};

Bytes chunk_payload(const Setting& setting, Byte choice) {
  const SeedChunk chunk(setting, choice);
  Bytes file;
  BlockWriter out(sink_to(file), kPacketFormat);
  out.put(static_cast<Byte>(chunk.steps));
  put_track(out, chunk.track);
  out.finish();
  return content_of(file);
}

bool run_file(const Setting& setting, Byte choice, const Bytes& payload) {
  Format format = kBufferFormat;
  if (choice >= 224) format.version = 1 + choice % 3;
  std::unique_ptr<Replay> replay;
  const Bytes file = file_of(payload, format);
  if (attempt([&] { replay = on_disk(setting.config, file); })) use_on_disk(*replay, setting);
  if (!attempt([&] { replay = loaded(setting.config, file); })) return false;
  use(*replay, setting);
  return true;
}

// The buffer that has also taken the seed packet for the same choices.
std::unique_ptr<Replay> seed_buffer(const Setting& setting, Byte choice) {
  auto replay = loaded(setting.config, setting.file);
  ingested(*replay, setting.packets[1 + choice % 2]);
  return replay;
}

Bytes file_payload(const Setting& setting, Byte choice) {
  return content_of(saved(*seed_buffer(setting, choice)));
}

bool run_packet(const Setting& setting, Byte, const Bytes& payload) {
  const Bytes packet = file_of(payload, kPacketFormat);
  const auto replay = loaded(setting.config, setting.file);
  if (!attempt([&] { ingested(*replay, packet); })) {
    REQUIRE(saved(*replay) == setting.file);
    return false;
  }
  REQUIRE(ingested(*replay, packet) == kNoId);
  use(*replay, setting);

  // Unpickling a writer reads a packet too.
  Writer writer(setting.config, "");
  Packet parsed = parsed_packet(writer.store(), packet);
  writer.restore(parsed);
  attempt([&] { writer.add(Arrays(setting.steps).steps()); });
  parsed_packet(writer.store(), flushed(writer, kWriter));
  return true;
}

Bytes packet_payload(const Setting& setting, Byte choice) {
  return content_of(setting.packets[1 + choice % 2]);
}

bool run_batch(const Setting& setting, Byte, const Bytes& payload) {
  const Replay receiver(setting.config, 0);
  return attempt([&] {
    const CompressedRows rows = parsed_batch(receiver, file_of(payload, kBatchFormat));
    rows.gather(Arrays(rows.size(), setting.size()).outputs(), nullptr).run();
  });
}

Bytes batch_payload(const Setting& setting, Byte choice) {
  const auto replay = seed_buffer(setting, choice);
  return content_of(compressed_batch(*replay, 3, {size_t{1} + choice % 7, 0.5}));
}

// A payload is a u16 count of the bytes of an entry's frames, those bytes, and its one piece.
constexpr uint64_t kEntriesStart = 64, kFramesStart = kEntriesStart + sizeof(EntryHeader);

bool run_entry(const Setting& setting, Byte choice, const Bytes& payload) {
  constexpr size_t kStepsAt = 20;
  const size_t frames = payload.size() < 2 ? 0 : load<std::uint16_t>(payload.data());
  if (payload.size() < 2 + frames + kStepsAt + 4) return false;
  const std::span piece = std::span(payload).subspan(2 + frames);
  const TemporaryFile file{Bytes(kEntriesStart)};
  EntryLog log(file.descriptor(), "", {kEntriesStart});
  log.append_frames(std::span(payload).subspan(2, frames));
  const auto write = [&](BlockWriter& out) { out.write(piece.data(), piece.size()); };
  const PieceRun run{0, log.append_piece(write), load<uint32_t>(&piece[kStepsAt]), 1};
  log.publish({&run, 1}, "fields", "");

  const auto read = [&](Replay& replay, bool leaves_frames) {
    Follower follower({"", leaves_frames, 0, choice >= 224}, kEntriesStart);
    return attempt([&] { follow(follower, file, replay); }) && follower.losses().empty();
  };
  Config config = setting.config;
  config.capacity = kMaxHeld, config.max_bytes = Config().max_bytes, config.prioritized = false;
  if (Replay dataset(config, 0); read(dataset, true)) use_on_disk(dataset, setting);
  const auto replay = loaded(setting.config, setting.file);
  if (!read(*replay, false)) return false;
  use(*replay, setting);
  return true;
}

Bytes entry_payload(const Setting& setting, Byte choice) {
  const SeedChunk chunk(setting, choice);
  const std::span data = chunk.track.data;
  const bool is_apart = data.size() >= Extent::kSmallest && data.size() < 60'000;
  DataPlace place{kFramesStart, checksums_of(chunk.track), count_records(chunk.track)};
  if (choice % 2) place.later_parts.push_back({1000, kFramesStart + 1000});
  Bytes blocks, payload(2);
  BlockWriter out(sink_to(blocks), kPacketFormat);
  PiecePlace{}.put(out);
  out.put(chunk.steps);
  out.put<uint64_t>(0);
  put_track(out, chunk.track, is_apart ? &place : nullptr);
  const Bytes row(1 + Columns(setting.config.columns).nbytes());
  for (size_t step = 0; step < chunk.steps; ++step) out.write(row.data(), row.size());
  out.finish();
  if (is_apart) {
    store(payload.data(), static_cast<std::uint16_t>(data.size()));
    payload.insert(payload.end(), data.begin(), data.end());
  }
  const Bytes piece = content_of(blocks);
  payload.insert(payload.end(), piece.begin(), piece.end());
  return payload;
}

unsigned tags_of(const TrackView& track) {
  unsigned tags = 0;
  for (size_t frame = 0; frame < track.index.size(); ++frame) {
    const Byte* record = track.data.data() + track.offset(frame);
    if (track.has_key(frame)) {
      tags |= 1u << *record;
      record = track.key(frame).body + track.key(frame).count;
    }
    if (record != track.data.data() + track.offset(frame + 1)) tags |= 1u << *record;
  }
  return tags;
}

}  // namespace

unsigned tags_in_seeds() {
  unsigned tags = 0;
  for (const Bytes& seed : seeds<chunk_payload>()) {
    const SeedChunk chunk(setting_for(seed[0]), seed[1]);
    const TrackView& track = chunk.track;
    tags |= tags_of(track);
    if (track.narrowing != Narrowing::kNone) tags |= 1u << (kTagCount + is_video(track.narrowing));
  }
  return tags;
}

std::span<const FuzzTarget> fuzz_targets() {
  static constexpr FuzzTarget kAll[] = {{"chunk", run<run_chunk>, seeds<chunk_payload>},
                                        {"file", run<run_file>, seeds<file_payload>},
                                        {"entry", run<run_entry>, seeds<entry_payload>},
                                        {"packet", run<run_packet>, seeds<packet_payload>},
                                        {"batch", run<run_batch>, seeds<batch_payload>}};
  return kAll;
}

}  // namespace testing
