// A packet as bytes. docs/file-format.md has the layout.
#pragma once

#include "replay/store/field_order.hpp"
#include "replay/store/store.hpp"
#include "snapshot/blocks.hpp"

namespace fastframes {

inline constexpr Format kPacketFormat{{'P', 'K'}, 3, "packet"};

// A packet is its header, a description of its fields that the core passes on unread, and, if it
// has steps, the body.
void put_packet_header(BlockWriter& out, const PacketHeader& header, const std::string& fields);
// Writes all of a store that has evicted nothing. `priorities` has one for each row.
void put_packet_body(BlockWriter& out, const Store& store, std::span<const double> priorities);

// These throw FormatError. The second reads to the end, and needs no lock on the receiver.
PacketHeader get_packet_header(BlockReader& in, std::string& fields);
Packet get_packet_body(BlockReader& in, const PacketHeader& header, const Store& receiver,
                       const FieldOrder& order);

}  // namespace fastframes
