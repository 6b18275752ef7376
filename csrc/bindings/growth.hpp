// The native halves of DatasetWriter and of Dataset.refresh. Python holds a lock around each call.
#pragma once

#include "buffer.hpp"
#include "growth/appender.hpp"
#include "growth/follower.hpp"

namespace fastframes {

class AppenderCore : public Feeder<Appender> {
 public:
  AppenderCore(py::handle plan, std::string fields, std::shared_ptr<EntryLog> log) : Feeder(plan) {
    if (!log) throw py::type_error("an appender needs a file");
    Config config = config_of(plan);
    Appender::TextFields texts;
    const size_t count = config.observations.size();
    const auto is_text = [&](size_t slot) {
      return added_.at(slot).python.attr("is_text").cast<bool>();
    };
    for (size_t f = 0; f < count; ++f) {
      if (is_text(f)) texts.observations.push_back(f);
    }
    for (size_t c = 0; c < config.columns.size(); ++c) {
      if (is_text(2 * count + c)) texts.columns.push_back(c);
    }
    sink_ = std::make_unique<Appender>(std::move(config), std::move(fields), std::move(texts),
                                       std::move(log));
  }

  void expect_texts(const py::dict& texts) {
    std::map<Id, std::string> all;
    for (const auto& [code, text] : texts) all[code.cast<Id>()] = text.cast<std::string>();
    locked(0, [&] { sink_->expect_texts(std::move(all)); });
  }

  void ingest(const py::bytes& bytes, py::handle order_of) {
    const Packet packet = read_packet(bytes, order_of, sink_->store());
    locked(kBulkBytes, [&] { sink_->ingest(packet); });
  }

  py::object places() { return id_array(sink_->places()); }
  void flush(py::handle streams) {
    std::vector<Id> names = copy_of<Id>(streams, NPY_INT64);
    locked(kBulkBytes, [&] { sink_->flush(std::move(names)); });
  }
  size_t discard(Id stream) {
    return locked(kBulkBytes, [&] { return sink_->discard(stream); });
  }
  bool waits_with_several(Id stream) { return sink_->waits_with_several(stream); }
  py::object waiting_streams() { return id_array(sink_->waiting_streams()); }
};

inline void describe_file(EntryLog& log, const std::string& metadata) {
  const uint64_t cursor = log.cursor();
  try {
    log.publish({}, "", metadata);
  } catch (...) {
    log.rewind(cursor);
    throw;
  }
}

inline Follower make_follower(uint64_t offset, std::string path, const Loading* loading,
                              bool leaves_frames, uint64_t salt, bool skips_damage) {
  return {{std::move(path), leaves_frames, salt, skips_damage, loading ? loading->file : nullptr},
          offset};
}

inline py::object peek_fields(Follower& follower, int descriptor, size_t limit) {
  const auto fields = without_gil(true, [&] { return follower.peek(descriptor, limit); });
  return fields ? py::object(py::bytes(*fields)) : py::none();
}

// Adds some of the next entries to `core`. `learn` is given their texts first.
inline void take_entries(Follower& follower, int descriptor, size_t limit, Core& core,
                         py::handle order_of, const std::string& fields, py::handle learn) {
  Replay& replay = core.replay();
  const FieldOrder order = ask_order(order_of, fields, replay.config());
  const Follower::Steps steps =
      without_gil(true, [&] { return follower.read(descriptor, limit, replay.store(), order); });
  py::list texts;
  for (const std::string& text : steps.texts) texts.append(py::bytes(text));
  if (!texts.empty()) call_python(learn, texts);
  under_lock(replay.mutex(), true,
             [&] { replay.take_stored(steps.packet, follower.leaves_frames()); });
  follower.pass(steps);
}

inline py::list take_metadata(Follower& follower) {
  py::list all;
  for (const std::string& text : follower.take_metadata()) all.append(py::bytes(text));
  return all;
}

inline py::list losses_of(const Follower& follower) {
  py::list all;
  for (const auto& [first_step, steps, first_episode, episodes, is_known] : follower.losses()) {
    all.append(py::make_tuple(first_step, steps, first_episode, episodes, is_known));
  }
  return all;
}

}  // namespace fastframes
