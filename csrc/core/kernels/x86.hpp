// What the x86 kernel files export. Call nothing here without checking the CPU.
#pragma once

#include "kernels/kernels.hpp"

namespace fastframes {

namespace avx2 {
void diff(const Byte* a, const Byte* b, size_t size, DeltaBuilder& delta);
void patch(Byte* padded_frame, const Delta& delta);
void patch_runs(Byte* padded_frame, Runs runs);
DeltaExtent measure(const Delta& delta);
void fill_across(Byte* padded_frame, size_t size);
void fill_down(const Byte* residue, size_t size, size_t row_size, Byte* frame);
bool expand_lz4(const Byte* padded_block, size_t block_size, Byte* frame, size_t size);
void emit(Byte* to, const Byte* from, size_t size, bool bypass_cache);
void fence();
void split(const Byte* stack, StackShape shape, Byte* frames);
void join(const Byte* const* frames, StackShape shape, Byte* stack);
bool emit_joined(const Byte* const* frames, StackShape shape, Byte* stack);
uint32_t crc32c(uint32_t crc, const Byte* data, size_t size);
uint64_t keyed_sum(const Byte* data, size_t size, const Byte* key);
// Parts of kAvx2Planes that other files need.
PackedSize pack_with_pext(const Byte* residuals, size_t size, Byte* packed);
PackedSize pack_without_pext(const Byte* residuals, size_t size, Byte* packed);
size_t cost(const Byte* a, const Byte* b);
void sum_across(Byte* padded_bytes, size_t size);
void separate(const Byte* frame, const Byte* previous, const StripShape& shape, Byte* planes);
void combine(const Byte* planes, const StripShape& shape, Byte* frame, bool bypass_cache);
void colour(const VideoRows& rows, const Colours& colours, Byte* red, size_t step);
void emit_colour(const VideoRows& rows, const Colours& colours, Byte* to, bool bypass_cache);
}  // namespace avx2

namespace avx512 {
bool same(const Byte* a, const Byte* b, size_t size);
void diff(const Byte* a, const Byte* b, size_t size, DeltaBuilder& delta);
void patch(Byte* padded_frame, const Delta& delta);
void patch_runs(Byte* padded_frame, Runs runs);
DeltaExtent measure(const Delta& delta);
void fill_across(Byte* padded_frame, size_t size);
void fill_down(const Byte* residue, size_t size, size_t row_size, Byte* frame);
void emit(Byte* to, const Byte* from, size_t size, bool bypass_cache);
void split(const Byte* stack, StackShape shape, Byte* frames);
void join(const Byte* const* frames, StackShape shape, Byte* stack);
bool emit_joined(const Byte* const* frames, StackShape shape, Byte* stack);
uint32_t crc32c(uint32_t crc, const Byte* data, size_t size);
void colour(const VideoRows& rows, const Colours& colours, Byte* red, size_t step);
void emit_colour(const VideoRows& rows, const Colours& colours, Byte* to, bool bypass_cache);
}  // namespace avx512

}  // namespace fastframes
