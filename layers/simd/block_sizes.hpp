#pragma once

// Block sizes of the tuned kernels, and the thresholds at which they switch methods. As in BLIS's
// analytical model, the registers determine the microkernel's tile, and the caches determine the
// blocks around it. The comment of each constant starts with its origin; docs/speed.md names the
// processors behind "Measured". "Lines" are cache lines. Cost models are formulas, and are defined
// next to the code that they describe.

#include "layers/range.hpp"
#include "layers/simd/caches.hpp"

namespace layerprof {

// The sizes that follow from the caches, in bytes. They are fractions of a cache, because streamed
// operands evict part of it under LRU, and physical pages do not fill its sets evenly.
struct cache_blocks_t {
  cache_sizes_t caches;

  // An operand up to this size stays in L2 beside the streamed ones. A larger one is prefetched.
  size_t resident = caches.l2 / 2;
  // Winograd's weight transform reads this much without software prefetches as fast as with them.
  size_t winograd_unprefetched = 3 * caches.l2;
  // An operand above this size comes from main memory, since other cores share L3.
  size_t beyond_cache = caches.l3;
  // A block that is written once and then read several times, and that need not fit in L2.
  size_t outer_block = std::min(4 * caches.l2, std::max(2 * caches.l2, caches.l3 / 8));

  // The rows of a in one tile, which are reused for each panel of b. This sets the depth of a
  // block.
  size_t gemm_tile_rows = caches.l1 * 3 / 8;
  // A block of b. L2 also holds the next block, and the rows of a and c that pass by.
  size_t gemm_block = caches.l2 / 4;
  // The samples' data for one panel of fc/small_batch.
  size_t fc_panel = caches.l2 / 4;
  // A group of bands of conv/direct, in L2 beside the weights.
  size_t direct_group = caches.l2 * 2 / 5;
  // The limit for keeping all Winograd planes of the weights in L2, and the planes of tiles that
  // then fit beside them.
  size_t winograd_weights = caches.l2 * 5 / 8, winograd_tiles = caches.l2 / 4;
};

// Initialized from this machine's caches. Tests assign to it while no kernel runs.
extern cache_blocks_t cache_blocks;

// ---- simd/microkernel
// Registers: one per sum, one per vector of b, and one for a. That is 28 of 32, or all of 16 with
// half the rows. Eight sums already hide the latency of two FMA units. The kernels' unroll counts,
// and the code that fills a vector_offsets_t, assume these values.
template <size_t registers>
constexpr size_t tile_rows_for = registers / 4;
constexpr size_t tile_vectors = 3, max_tile_rows = tile_rows_for<32>;
// Latency: a tile with few rows has unused registers, and needs more than three sums per row.
constexpr size_t wide_tile_vectors = 6;
// Latency: the distance at which a packed b is prefetched into L1, several times L2's latency.
constexpr size_t tile_prefetch_terms = 6;
// Latency: consecutive prefetches from memory, which leave most of L1's fill buffers to the loads.
constexpr size_t tile_prefetch_burst = 4;

// ---- simd/multiply
// Measured: b is read in place if a has at most this many tiles of rows, too few to amortize
// packing.
constexpr size_t gemm_in_place_tiles = 8;
// Measured: if that b is not resident, a block has gemm_in_place_depth rows or
// gemm_in_place_elements elements, whichever is more.
constexpr size_t gemm_in_place_depth = 64, gemm_in_place_elements = 16 << 10;
// Latency: a tile with at least gemm_deep_terms terms takes longer than a memory access. With fewer
// terms, an update prefetches gemm_prefetch_tiles tiles ahead.
constexpr size_t gemm_deep_terms = 64, gemm_prefetch_tiles = 3;
// Cache: a column-major a is packed if its column stride is at least gemm_pack_min_stride_lines,
// gemm_a_rows rows at a time.
constexpr size_t gemm_pack_min_stride_lines = 4, gemm_a_rows = 128;
// Measured: packing a also requires this depth, and this many lines in a row of b.
constexpr size_t gemm_pack_a_terms = 32, gemm_pack_a_lines = 3;
// Cache: the maximum number of lines that one tile prefetches.
constexpr size_t gemm_prefetch_lines = 512;

// ---- simd/dot
// Registers: the sums, one vector per row of b and one vector of a use nearly all registers.
constexpr size_t dot_a_rows = 4;
template <size_t registers>
constexpr size_t dot_b_rows = registers == 32 ? 6 : 3;
// Latency: the prefetch distance along each row of b.
constexpr size_t dot_prefetch_bytes = 1536;
// Measured: fc uses dot_rows() up to dot_batch samples, if a row has at least one line per sample
// or dot_row_lines lines.
constexpr size_t dot_batch = 8, dot_row_lines = 4;

// ---- fc/small_batch
// Latency: about 200 outstanding lines hide the memory latency; further prefetches are dropped.
constexpr size_t fc_prefetch_bytes = 12 << 10;
// Measured: beyond L3 and up to fc_streaming_batch samples, the fastest tile has fc_streaming_rows
// rows of one line each.
constexpr size_t fc_streaming_batch = 4, fc_streaming_rows = 4;
// Cache: other tiles have the microkernel's height, or fc_update_rows if they update the weights: 8
// rows and their velocities would exceed the associativity of L1.
constexpr size_t fc_tile_vectors = 2, fc_update_rows = 4;
// Latency: up to fc_update_batch samples, an update is bound by the memory, through which it moves
// four lines per line of weights. It then uses this kernel, if a row has fc_update_row_lines lines.
constexpr size_t fc_update_batch = 64, fc_update_row_lines = 4;
// Measured: calc_grads alone uses this kernel up to fc_grads_batch samples, if a row is longer than
// fc_short_row_lines and there are more than fc_grads_row_threshold rows.
constexpr size_t fc_grads_batch = 64, fc_short_row_lines = 16, fc_grads_row_threshold = 32;
// Measured: with 16 registers, the batch limits above are divided by this factor.
constexpr size_t fc_batch_divisor = 2;
// Measured: the minimum number of rows per sample and thread at which threads take whole rows. It
// is lower for an update, because threads that write to the same row prefetch each other's lines.
constexpr size_t fc_rows_per_sample = 32, fc_update_rows_per_sample = 2;

// ---- conv/im2col
// Cache: pixels per chunk; enough to amortize packing the weights, and few enough to stay cached.
constexpr size_t conv_chunk_pixels = 1024;
// Measured: from this many pixels, the partial tiles at the images' edges cost less than a padded
// copy.
constexpr size_t conv_in_place_pixels = 128;
// Latency: the number of rows that calc_grads visits before it advances to the next column.
// Adjacent windows in a row overlap, and a load that partly overlaps a recent store stalls.
constexpr size_t conv_interleaved_rows = 8;
// Measured: calc_grads flips the weights if there are at most conv_flip_filters filters and at
// least conv_flip_ratio channels per filter.
constexpr size_t conv_flip_filters = 32, conv_flip_ratio = 2;
// Measured: fix_weights computes the transposed gradient within these limits: the maximum lines of
// filters, the minimum number of pixels, and the minimum lines in a window row.
constexpr size_t conv_transpose_filter_lines = 2, conv_transpose_pixels = 256,
                 conv_transpose_row_lines = 4;
// Measured: the maximum lines of filters for a 1 x 1 window with no fewer channels than filters.
constexpr size_t conv_transpose_pointwise_lines = 8;
// Measured: the maximum number of weights for which each thread sums a private gradient.
constexpr size_t conv_private_gradient_max_weights = 32 << 10;

// ---- conv/direct
// Measured: the weights or their gradient, and bands of one row, may exceed a group by these
// factors.
constexpr size_t direct_weight_groups = 2, direct_spill_groups = 4;
// Cache: in fix_weights, the number of pixels whose gradients stay in L1 across all taps.
constexpr size_t direct_tile_pixels = 48;

// ---- conv/winograd
// Rounding: the check's tolerance grows with the number of terms, and covers the transforms' error
// from winograd_min_terms. The inverse transform to a 5 x 5 square uses the highest powers, and
// needs winograd_min_terms_side_5.
constexpr size_t winograd_min_terms = 64, winograd_min_terms_side_5 = 512;
// Measured: transforming one vector costs winograd_vector_cost vector FMAs, plus winograd_line_cost
// per line.
constexpr size_t winograd_vector_cost = 200, winograd_line_cost = 400;
// Measured: the minimum number of tiles per block, doubled if the tiles are the terms of a sum.
constexpr size_t winograd_min_tiles = 24;
// Cache: the rows of a panel of non-resident weights. With more than winograd_min_tiles
// tiles the rows are doubled, because the sums then exceed L2.
constexpr size_t winograd_weight_rows = 64;
// Measured: the rows and lines of a block of a non-resident gradient.
constexpr size_t winograd_gradient_rows = 32, winograd_gradient_lines = 24;

// ---- other kernels
// Latency: one core reads a line from L3 or main memory in the time of this many vector FMAs.
constexpr size_t memory_line_cost = 24;
// Latency: the prefetch distance of pool's calc_grads.
constexpr size_t pool_prefetch_lines = 32;
// Cache: the number of mask elements per block, so that they are still in L1 when they are applied.
constexpr size_t dropout_block = 1024;
// Measured: sum_rows concatenates rows of up to sum_short_row elements, if there are at least
// sum_rows_per_lane rows per lane.
constexpr size_t sum_short_row = 128, sum_rows_per_lane = 4;
// Measured: the minimum work that amortizes waking the other threads.
constexpr size_t min_parallel_cycles = 16'000;
// Measured: limits of dynamic scheduling. A task must amortize its set-up and its cold start.
constexpr size_t max_tasks_per_thread = 8, min_task_cycles = 150'000, max_task_overhead_percent = 8;

}  // namespace layerprof
