#include "harness/tracer/simulation.hpp"

#include <dlfcn.h>
#include <sys/resource.h>

#include <algorithm>

namespace layerprof {
namespace {

const char* describe_access_kind(access_kind_t kind) {
  return is_write_access(kind) ? "writes" : "reads";
}

}  // namespace

simulation_t::simulation_t(const std::vector<buffer_t>& buffers, const options_t& options)
    : addresses_(buffers),
      max_spans_(options.max_spans),
      max_memory_(options.max_memory),
      stop_at_first_fault_(options.stop_at_first_fault),
      threads_(options.threads),
      recently_shared_(options.threads) {
  if (options.machine) clear_caches(*options.machine);
  if (options.races) race_detector_.emplace(options.threads);
  if (options.profile && options.machine) {
    profile_.emplace(*options.machine, options.threads, addresses_.tensors().size(),
                     *options.profile);
  }
}

void simulation_t::replay(std::span<const batch_t> batches, size_t count, bool parallel) {
  span_count_ += count * batches.size();
  step_count_ += count;
  if (race_detector_ || profile_) return replay_batches<false>(batches, count, parallel);
  replay_batches<true>(batches, count, parallel);
}

template <bool CachesOnly>
void simulation_t::replay_batches(std::span<const batch_t> batches, size_t count, bool parallel) {
  for (size_t k = 0; k < count; ++k) {
    for (const batch_t& batch : batches)
      replay_span<CachesOnly>(batch.thread, batch.spans[k], parallel);
  }
}

template <bool CachesOnly>
[[gnu::always_inline]] inline void simulation_t::replay_span(size_t thread,
                                                             const access_span_t& span,
                                                             bool parallel) {
  std::uint32_t& recent = recent_sites_[span.instruction % recent_sites_.size()];
  if (sites_[recent].instruction != span.instruction) [[unlikely]]
    recent = get_site_index(span.instruction);
  site_t& site = sites_[recent];
  const address_map_t::page_t& page = addresses_.get_page(span.begin);
  const access_t access{page.start + span.begin % address_map_t::page_bytes,
                        recent,
                        static_cast<std::uint8_t>(span.end - span.begin),
                        static_cast<std::uint8_t>(thread),
                        span.kind,
                        page.is_read_only};
  const size_t accesses = access.bytes / span.width;
  threads_[thread].accesses += accesses;
  site.counts.accesses += accesses;

  if (race_detector_t* detector = race_detector();
      !CachesOnly && detector != nullptr && !page.is_libgomp) {
    if (is_write_access(span.kind)) {
      writers_ |= make_mask(thread, 1);
      if (page.is_read_only || page.has_buffer_edge) check_write(access, span);
      wrote_persistent_state_ =
          wrote_persistent_state_ ||
          (addresses_.tensors()[get_site_region(site, span.begin).tensor].is_persistent &&
           !addresses_.is_stack_address(span.begin));
    }
    if (parallel && !page.is_read_only) {
      if (const auto earlier = detector->access(access)) record_race(access, span, *earlier);
    }
  }
  if (!caches_) return;
  const access_result_t outcome = caches_->access(access);
  threads_[thread].misses += outcome.l1_miss ? 1 : 0;
  site.counts.misses += outcome.l1_miss ? 1 : 0;
  l2_misses_ += outcome.l2_miss ? 1 : 0;
  l3_misses_ += outcome.l3_miss ? 1 : 0;
  if (outcome.conflict) {
    ++threads_[thread].conflict;
    ++site.counts.conflict;
  }
  if (outcome.sharing != sharing_t::none)
    count_sharing(site, span, thread, outcome.sharing, outcome.other_thread);
  if (!CachesOnly && profile_) {
    tensor_profile_t& profile = *profile_;
    const address_map_t::region_t& region = get_site_region(site, span.begin);
    const bool is_named_buffer = region.tensor < addresses_.scratch_index();
    profile.add({access, outcome, region.tensor,
                 is_named_buffer ? span.begin - region.begin : access.address, accesses, parallel});
  }
}

std::uint32_t simulation_t::get_site_index(pointer_t instruction) {
  const auto [entry, is_new] = site_indices_.try_emplace(instruction, sites_.size());
  if (is_new) sites_.push_back({instruction});
  return entry->second;
}

const address_map_t::region_t& simulation_t::get_site_region(site_t& site, pointer_t pointer) {
  if (site.generation != addresses_.generation() || pointer < site.region.begin ||
      pointer >= site.region.end) {
    site.region = addresses_.find_region(pointer);
    site.generation = addresses_.generation();
  }
  return site.region;
}

void simulation_t::count_sharing(site_t& site, const access_span_t& span, size_t thread,
                                 sharing_t sharing, size_t other_thread) {
  const bool is_true_sharing = sharing == sharing_t::true_sharing;
  for (counts_t* counts : {&site.counts, &threads_[thread]}) {
    ++(is_true_sharing ? counts->true_sharing : counts->false_sharing);
  }
  auto& recent = recently_shared_[thread];
  const pointer_t line = span.begin / block_bytes;
  auto* stream = std::ranges::find(recent, line - 1);
  threads_[thread].streamed_sharing += stream != recent.end() ? 1 : 0;
  if (stream == recent.end()) stream = std::shift_right(recent.begin(), recent.end(), 1) - 1;
  *stream = line;
  if (is_true_sharing) return;
  site.shared_tensor = get_site_region(site, span.begin).tensor;
  site.thread = thread;
  site.other_thread = other_thread;
}

void simulation_t::check_write(const access_t& access, const access_span_t& span) {
  const size_t tensor = get_site_region(sites_[access.site], span.begin).tensor;
  if (addresses_.tensors()[tensor].is_input) {
    record_stray_write(access, "input_write", tensor);
  } else if (const auto overrun = addresses_.find_overrun(span.begin, span.end)) {
    record_stray_write(access, overrun->is_underrun ? "underrun" : "overrun", overrun->tensor);
  }
}

void simulation_t::record_stray_write(const access_t& access, const char* kind, size_t tensor) {
  if (!faulty_sites_.emplace(access.site, 0).second) return;
  faults_.push_back({{"kind", kind},
                     {"tensor", addresses_.tensors()[tensor].name},
                     {"thread", access.thread},
                     {"site", access.site}});
}

void simulation_t::record_race(const access_t& access, const access_span_t& span,
                               const conflicting_access_t& earlier) {
  if (!faulty_sites_.emplace(std::minmax(access.site, earlier.site)).second) return;
  const pointer_t pointer = span.begin + (earlier.address - access.address);
  const address_map_t::region_t region = addresses_.find_region(pointer);
  const address_map_t::tensor_info_t& tensor = addresses_.tensors()[region.tensor];
  faults_.push_back({{"kind", "race"},
                     {"tensor", tensor.name},
                     {"thread", access.thread},
                     {"action", describe_access_kind(access.kind)},
                     {"site", access.site},
                     {"other_thread", earlier.thread},
                     {"other_action", describe_access_kind(earlier.kind)},
                     {"other_site", earlier.site}});
  if (tensor.element_bytes != 0)
    faults_.back()["element"] = (pointer - region.begin) / tensor.element_bytes;
}

void simulation_t::record_allocation(pointer_t begin, size_t bytes) {
  addresses_.add_scratch(begin, bytes);
  constexpr size_t page_bytes = address_map_t::page_bytes;
  for (const pointer_t end = begin + bytes; race_detector_ && begin < end;) {
    const size_t count = std::min(page_bytes - begin % page_bytes, end - begin);
    race_detector_->clear_range(addresses_.translate(begin), count);
    begin += count;
  }
}

bool simulation_t::is_out_of_memory() {
  if (span_count_ < next_memory_check_) return false;
  next_memory_check_ = span_count_ + 100'000;
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<size_t>(usage.ru_maxrss) * 1024 > max_memory_;
}

size_t simulation_t::count_l1_misses() const {
  size_t misses = 0;
  for (const counts_t& counts : threads_) misses += counts.misses;
  return misses;
}

void simulation_t::clear_caches(const machine_t& machine) {
  caches_.emplace(machine).record_first_uses();
}

void simulation_t::count_as_second_call() {
  if (!caches_) return;
  caches_->count_as_second_call([this](const hierarchy_t::correction_t& correction) {
    l2_misses_ += correction.l2_misses;
    l3_misses_ += correction.l3_misses;
  });
}

void simulation_t::reset_counts() {
  span_count_ = step_count_ = 0;
  l2_misses_ = l3_misses_ = 0;
  for (counts_t& counts : threads_) counts = {};
  for (site_t& site : sites_) site.counts = {};
}

void simulation_t::add_to_reply(json& reply) {
  const auto counts_to_json = [](const counts_t& counts) -> json {
    return {{"accesses", counts.accesses},           {"misses", counts.misses},
            {"conflict", counts.conflict},           {"true_sharing", counts.true_sharing},
            {"false_sharing", counts.false_sharing}, {"streamed_sharing", counts.streamed_sharing}};
  };
  for (const counts_t& counts : threads_) reply["threads"].push_back(counts_to_json(counts));
  json& sites = reply["sites"] = json::object();
  for (size_t index = 1; index < sites_.size(); ++index) {
    const site_t& site = sites_[index];
    Dl_info module{};
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    dladdr(reinterpret_cast<void*>(site.instruction), &module);
    // The return address minus one is inside the instruction that calls the hook.
    const pointer_t address = site.instruction - 1 - reinterpret_cast<pointer_t>(module.dli_fbase);
    json& entry = sites[std::to_string(index)] = counts_to_json(site.counts);
    entry.update({{"module", module.dli_fname},
                  {"address", address},
                  {"tensor", addresses_.tensors()[site.shared_tensor].name},
                  {"thread", site.thread},
                  {"other_thread", site.other_thread}});
  }
  reply["faults"] = faults_;
  reply["spans"] = span_count_;
  reply["steps"] = step_count_;
  if (caches_) reply["far_misses"] = {{"l2", l2_misses_}, {"l3", l3_misses_}};
  if (profile_) profile_->add_to_reply(addresses_, reply);
}

}  // namespace layerprof
