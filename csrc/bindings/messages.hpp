// Packets and compressed batches in Python's memory.
#pragma once

#include "feeder.hpp"
#include "output_arrays.hpp"
#include "wire/packet_io.hpp"

namespace fastframes {

inline std::span<const Byte> span_of(const py::bytes& bytes) {
  return {reinterpret_cast<const Byte*>(PyBytes_AS_STRING(bytes.ptr())),
          static_cast<size_t>(PyBytes_GET_SIZE(bytes.ptr()))};
}

// The memory of any contiguous buffer. Another thread may write to it meanwhile, since BlockReader
// copies each block before it looks at it. Make and destroy this with the GIL held.
class Borrowed {
 public:
  explicit Borrowed(py::handle object) {
    if (PyObject_GetBuffer(object.ptr(), &view_, PyBUF_SIMPLE) < 0) throw py::error_already_set();
  }
  Borrowed(const Borrowed&) = delete;
  ~Borrowed() { PyBuffer_Release(&view_); }

  std::span<const Byte> bytes() const {
    return {static_cast<const Byte*>(view_.buf), static_cast<size_t>(view_.len)};
  }

 private:
  Py_buffer view_;
};

// Without `data`, they are for the caller to fill. Failure is a MemoryError.
inline py::bytes new_bytes(const Byte* data, size_t size) {
  PyObject* bytes =
      PyBytes_FromStringAndSize(reinterpret_cast<const char*>(data), static_cast<Py_ssize_t>(size));
  if (!bytes) throw py::error_already_set();
  return py::reinterpret_steal<py::bytes>(bytes);
}

// A uint8 array in recycled memory, of which messages of about one size all ask for the same
// amount.
inline py::object recycled_copy(const ByteVector& bytes, OutputArrays& pool) {
  const auto room = static_cast<npy_intp>(std::bit_ceil(bytes.size()));
  PyArray_Descr* dtype = PyArray_DescrFromType(NPY_UINT8);
  const auto array = py::reinterpret_steal<py::object>(pool.make(dtype, 1, &room));
  Py_DECREF(dtype);
  if (!array) throw py::error_already_set();
  copy_value(data_of<Byte>(array), bytes.data(), bytes.size());
  return array[py::slice(0, static_cast<py::ssize_t>(bytes.size()), 1)];
}

// `order_of` is that of fastframes/_replay/formats/packets.py. It raises if the fields differ,
// and gives None if their order is the receiver's.
inline FieldOrder ask_order(py::handle order_of, const std::string& fields, const Config& config) {
  FieldOrder order(config);
  const py::object answer = call_python(order_of, py::bytes(fields));
  if (answer.is_none()) return order;
  size_t part = 0;
  for (std::vector<size_t>* own : {&order.observations, &order.columns}) {
    std::vector<size_t> given;
    const py::object indices = answer[py::int_(part++)];
    for (const py::handle index : indices) given.push_back(index.cast<size_t>());
    if (!std::is_permutation(given.begin(), given.end(), own->begin(), own->end())) {
      throw py::value_error("an order must name each field once");
    }
    *own = std::move(given);
  }
  return order;
}

// Tracks that come from another buffer are not validated, so their fields must be the receiver's.
inline void require_same_fields(const Config& sender, const FieldOrder& order, const Config& own) {
  const auto same = [](const std::vector<Field>& sent, const std::vector<size_t>& places,
                       const std::vector<Field>& ours) {
    return std::equal(sent.begin(), sent.end(), places.begin(), places.end(),
                      [&](const Field& field, size_t place) {
                        return field.shape == ours[place].shape && field.size == ours[place].size;
                      });
  };
  if (!same(sender.observations, order.observations, own.observations) ||
      !same(sender.columns, order.columns, own.columns)) {
    throw py::value_error("the two buffers have different fields");
  }
}

inline Packet read_packet(const py::bytes& packet, py::handle order_of, const Store& receiver) {
  const auto bytes = span_of(packet);
  BlockReader in(bytes, kPacketFormat);
  std::string fields;
  const PacketHeader header = get_packet_header(in, fields);
  if (header.steps == 0) return {};
  const FieldOrder order = ask_order(order_of, fields, receiver.config());
  return without_gil(bytes.size() >= kBulkBytes,
                     [&] { return get_packet_body(in, header, receiver, order); });
}

inline py::tuple packet_header(const py::bytes& packet) {
  BlockReader in(span_of(packet), kPacketFormat);
  std::string fields;
  const PacketHeader header = get_packet_header(in, fields);
  return py::make_tuple(header.writer, header.number, header.steps, py::bytes(fields));
}

}  // namespace fastframes
