#include "harness/tracer/tensor_profile.hpp"

#include <bit>
#include <map>

namespace layerprof {
namespace {

size_t count_bytes(const small_chunk_array_t<mask_t>& touched) {
  size_t bytes = 0;
  touched.for_each([&](size_t /*block*/, mask_t mask) { bytes += std::popcount(mask); });
  return bytes;
}

// Returns the length of the contiguous run of touched bytes that contains the median byte, with
// runs ordered by length.
size_t compute_median_slice_bytes(const small_chunk_array_t<mask_t>& touched) {
  std::map<size_t, size_t> bytes_by_length;
  size_t start = 0, end = 0;
  touched.for_each([&](size_t block, mask_t mask) {
    while (mask != 0) {
      const size_t first = std::countr_zero(mask), count = std::countr_one(mask >> first);
      if (const size_t address = block * block_bytes + first; address != end) {
        bytes_by_length[end - start] += end - start;
        start = end = address;
      }
      end += count;
      mask &= ~make_mask(first, count);
    }
  });
  bytes_by_length[end - start] += end - start;
  const size_t bytes_touched = count_bytes(touched);
  size_t cumulative_bytes = 0;
  for (const auto& [length, bytes] : bytes_by_length) {
    cumulative_bytes += bytes;
    if (2 * cumulative_bytes >= bytes_touched) return length;
  }
  return 0;
}

}  // namespace

tensor_profile_t::tensor_profile_t(const machine_t& machine, size_t threads, size_t tensors,
                                   const options_t& options)
    : machine_(machine),
      usage_(threads),
      distance_by_core_(machine.cores),
      reuse_by_thread_(threads) {
  if (options.plot_accesses) plots_.emplace(tensors, options.window);
  for (auto& by_tensor : usage_) by_tensor = std::vector<usage_t>(tensors);
}

void tensor_profile_t::add(const event_t& event) {
  const access_t& access = event.access;
  const auto line = static_cast<line_t>(access.address >> std::countr_zero(machine_.line_bytes));
  usage_t& usage = usage_[access.thread][event.tensor];
  usage.accesses += event.accesses;
  traffic_t& traffic = event.parallel ? usage.parallel : usage.serial;
  (is_write_access(access.kind) ? traffic.bytes_written : traffic.bytes_read) += access.bytes;
  traffic.touched[access.block()] |= access.mask();
  threads_by_line_[line] |= make_mask(access.thread, 1);
  usage.reuse.add(usage.distance.touch(line));

  const size_t distance = distance_by_core_[machine_.get_core(access.thread)].touch(line);
  reuse_by_thread_[access.thread].add(distance);
  if (event.outcome.l1_miss) ++select_miss_counter(usage, event.outcome, distance);
  usage.l2_misses += event.outcome.l2_miss ? 1 : 0;
  usage.l3_misses += event.outcome.l3_miss ? 1 : 0;

  if (plots_)
    plots_->add(event.tensor, {time_, event.offset, access.thread, event.outcome.l1_miss});
  time_ += event.accesses;
}

size_t& tensor_profile_t::select_miss_counter(usage_t& usage, const access_result_t& outcome,
                                              size_t distance) const {
  if (outcome.sharing == sharing_t::true_sharing) return usage.true_sharing;
  if (outcome.sharing == sharing_t::false_sharing) return usage.false_sharing;
  if (distance == reuse_distance_t::first_use) return usage.cold;
  return distance < machine_.l1.lines ? usage.conflict : usage.capacity;
}

size_t tensor_profile_t::count_shared_lines(const small_chunk_array_t<mask_t>& touched) {
  size_t shared_lines = 0, last_line = ~size_t{0};
  const size_t part_bytes = std::min(machine_.line_bytes, block_bytes);
  touched.for_each([&](size_t block, mask_t mask) {
    for (size_t offset = 0; offset < block_bytes; offset += part_bytes) {
      if ((mask & make_mask(offset, part_bytes)) == 0) continue;
      const size_t line = (block * block_bytes + offset) / machine_.line_bytes;
      if (std::exchange(last_line, line) != line && !std::has_single_bit(threads_by_line_[line]))
        ++shared_lines;
    }
  });
  return shared_lines;
}

json tensor_profile_t::build_usage_record(usage_t& usage) {
  const traffic_t& parallel = usage.parallel;
  small_chunk_array_t<mask_t> touched = std::move(usage.serial.touched);
  parallel.touched.for_each([&](size_t block, mask_t mask) { touched[block] |= mask; });
  const size_t parallel_bytes = count_bytes(parallel.touched);
  json record = {
      {"accesses", usage.accesses},
      {"bytes_touched", count_bytes(touched)},
      {"bytes_read", usage.serial.bytes_read + parallel.bytes_read},
      {"bytes_written", usage.serial.bytes_written + parallel.bytes_written},
      {"parallel_bytes_touched", parallel_bytes},
      {"parallel_bytes_read", parallel.bytes_read},
      {"parallel_bytes_written", parallel.bytes_written},
      {"slice_bytes", compute_median_slice_bytes(parallel_bytes != 0 ? parallel.touched : touched)},
      {"working_set", usage.reuse.compute_working_set() * machine_.line_bytes},
      {"shared_lines", count_shared_lines(touched)},
      {"cold", usage.cold},
      {"capacity", usage.capacity},
      {"conflict", usage.conflict},
      {"true_sharing", usage.true_sharing},
      {"false_sharing", usage.false_sharing}};
  if (machine_.l2) record["l2_misses"] = usage.l2_misses;
  if (machine_.l3) record["l3_misses"] = usage.l3_misses;
  return record;
}

void tensor_profile_t::add_to_reply(const address_map_t& addresses, json& reply) {
  reply["usage"] = json::array();
  const std::vector<address_map_t::tensor_info_t>& tensors = addresses.tensors();
  for (size_t thread = 0; thread < usage_.size(); ++thread) {
    for (size_t k = 0; k < tensors.size(); ++k) {
      if (usage_[thread][k].accesses == 0) continue;
      json& record = reply["usage"].emplace_back(build_usage_record(usage_[thread][k]));
      record.update({{"thread", thread}, {"tensor", tensors[k].name}});
      if (tensors[k].bytes != 0) record["tensor_bytes"] = tensors[k].bytes;
    }
    for (const auto& [lines, misses] : reuse_by_thread_[thread].compute_miss_curve()) {
      reply["curves"][thread].push_back({lines, misses});
    }
  }
  if (plots_) plots_->add_to_reply(addresses, reply);
}

}  // namespace layerprof
