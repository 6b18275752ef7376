// The native half of TransitionWriter.
#pragma once

#include "messages.hpp"
#include "wire/writer.hpp"

namespace fastframes {

class WriterCore : public Feeder<Writer> {
 public:
  WriterCore(py::handle plan, std::string fields) : Feeder(plan) {
    sink_ = std::make_unique<Writer>(config_of(plan), std::move(fields));
  }

  void restore(const py::bytes& bytes, py::handle order_of) {
    Packet packet = read_packet(bytes, order_of, sink_->store());
    locked(span_of(bytes).size(), [&] { sink_->restore(packet); });
  }

  void prioritize(py::handle priorities) {
    std::vector<double> values = copy_of<double>(priorities, NPY_DOUBLE);
    locked(0, [&] { sink_->prioritize(std::move(values)); });
  }

  // The `bytes` are made first, so that running out of memory cannot lose the steps.
  py::bytes packet(uint64_t identity, bool flush, const std::string& note) {
    for (size_t room = 0;;) {
      room = 2 * room + locked(0, [&] { return sink_->packet_bound(note.size()); });
      py::bytes bytes = new_bytes(nullptr, room);
      auto* to = reinterpret_cast<Byte*>(PyBytes_AS_STRING(bytes.ptr()));
      size_t size = 0;
      locked(room / 8, [&] {
        if (sink_->packet_bound(note.size()) > room) return;  // Another thread has added meanwhile.
        sink_->write_packet(
            identity,
            [&](const Byte* data, size_t count) {
              if (count > room - size) throw std::logic_error("a packet is larger than its bound");
              copy_value(to + std::exchange(size, size + count), data, count);
            },
            note);
        if (flush) sink_->next_packet();
      });
      if (size == 0) continue;
      PyObject* result = bytes.release().ptr();
      if (_PyBytes_Resize(&result, static_cast<Py_ssize_t>(size)) < 0)
        throw py::error_already_set();
      return py::reinterpret_steal<py::bytes>(result);
    }
  }
};

// What a writer gives before its first add.
inline py::bytes empty_packet(uint64_t identity) {
  std::string bytes;
  BlockWriter out([&](const Byte* data, size_t size) { bytes.append(data, data + size); },
                  kPacketFormat);
  put_packet_header(out, {identity}, "null");
  out.finish();
  return bytes;
}

}  // namespace fastframes
