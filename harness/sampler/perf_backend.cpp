// Samples with perf_event_open on the CPU clock, which needs no hardware counter and sends no
// signal.

#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>
#include <system_error>

#include "harness/sampler/backend.hpp"
#include "harness/sampler/cpu_time_tracker.hpp"
#include "harness/sampler/wait_tracker.hpp"

namespace layerprof::sampler {
namespace {

// Below this interval a sample copies less of the stack, so that the buffers hold more samples.
constexpr nanoseconds_t min_interval_for_full_snapshot = 100'000;
constexpr size_t small_snapshot_bytes = stack_snapshot_bytes / 4;
// A sample stands for at most this much beyond its interval. The rest of a longer gap, as lost
// records leave, is not covered.
constexpr nanoseconds_t max_sample_delay = 1'000'000;
// To cancel and to set a timer, each of which a virtual machine must emulate.
constexpr nanoseconds_t max_switch_overhead = 10'000;

// The records that one CPU writes. The kernel maps inherited events only for each CPU.
class ring_buffer_t {
 public:
  explicit ring_buffer_t(int fd) : fd_(fd) {
    // An unprivileged user may lock 512 KiB for each CPU, and more only within RLIMIT_MEMLOCK.
    const size_t page_bytes = sysconf(_SC_PAGESIZE);
    const size_t bytes_within_limit = std::bit_floor((size_t{4} << 20) / get_nprocs_conf());
    for (size_t bytes = std::max(size_t{512} << 10, bytes_within_limit);
         bytes >= 2 * stack_snapshot_bytes; bytes /= 2) {
      void* memory = mmap(nullptr, page_bytes + bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
      if (memory == MAP_FAILED) continue;
      control_ = static_cast<perf_event_mmap_page*>(memory);
      data_ = {static_cast<const std::byte*>(memory) + page_bytes, bytes};
      return;
    }
    throw std::system_error(errno, std::generic_category(), "mmap of a perf_event buffer failed");
  }

  int fd() const { return fd_; }

  // Returns the oldest record, in one piece, or nothing if there is none.
  std::span<const std::byte> peek() {
    if (!current_.empty()) return current_;
    const std::uint64_t tail = control_->data_tail;
    if (tail == std::atomic_ref(control_->data_head).load(std::memory_order_acquire)) return {};
    const auto remainder = data_.subspan(tail % data_.size());
    const size_t size = reinterpret_cast<const perf_event_header*>(remainder.data())->size;
    if (size <= remainder.size()) return current_ = remainder.first(size);
    wrapped_.assign_range(remainder);
    wrapped_.append_range(data_.first(size - remainder.size()));
    return current_ = wrapped_;
  }

  void pop() {
    std::atomic_ref(control_->data_tail).fetch_add(peek().size(), std::memory_order_release);
    current_ = {};
  }

 private:
  int fd_;
  perf_event_mmap_page* control_ = nullptr;
  std::span<const std::byte> data_, current_;
  std::vector<std::byte> wrapped_;
};

// Reads a record's fields in order. perf_event_open(2) gives their layout.
struct record_reader_t {
  std::span<const std::byte> bytes;

  template <class T>
  T read() {
    T value{};
    std::memcpy(&value, bytes.data(), sizeof(value));
    bytes = bytes.subspan(sizeof(value));
    return value;
  }
};

// A sample has its time after its header and thread. Every other record ends with it.
nanoseconds_t read_time(std::span<const std::byte> record) {
  const bool is_sample = record_reader_t{record}.read<std::uint32_t>() == PERF_RECORD_SAMPLE;
  return record_reader_t{is_sample ? record.subspan(16) : record.last(8)}.read<nanoseconds_t>();
}

class perf_backend_t : public backend_t {
 public:
  perf_backend_t(const target_t& target, profile_t& profile)
      : target_(target), profile_(profile), waits_(profile) {
    for (const auto [pid, tid] : list_thread_tree(target.pid)) {
      for (int cpu = 0; cpu < get_nprocs_conf(); ++cpu) open_event(tid, cpu);
      profile.add_thread(pid, tid);
      // A thread that is running instead shows that with its first sample or context switch.
      if (!target.is_before_exec) waits_.handle_block(tid, read_clock());
      if (pid == tid) profile.address_spaces[pid].load_mappings(pid);
    }
  }

  bool covers_kernel() const override { return covers_kernel_; }

  nanoseconds_t read_attached_time() const override {
    nanoseconds_t total = 0;
    for (const int fd : event_fds_) {
      nanoseconds_t count = 0;  // it includes the threads that inherited the event
      if (read(fd, &count, sizeof(count)) > 0) total += count;
    }
    return total;
  }

  // The events count from before a thread's switch-in record until after its switch-out record.
  nanoseconds_t read_overhead_time() const override {
    if (!covers_kernel_) return 0;
    return std::clamp<nanoseconds_t>(read_attached_time() - cpu_times_.total_time(), 0,
                                     max_switch_overhead * cpu_times_.switch_count());
  }

  // The smallest buffers hold 15 samples with full snapshots.
  nanoseconds_t poll_interval() const override {
    return 5 * target_.interval * static_cast<int>(stack_snapshot_bytes / get_snapshot_bytes());
  }

  void take_samples(nanoseconds_t /*elapsed*/) override {
    const nanoseconds_t now = read_clock();
    drain_buffers(now);
    waits_.sample_blocked_threads(now);
  }

 private:
  size_t get_snapshot_bytes() const {
    return target_.interval < min_interval_for_full_snapshot ? small_snapshot_bytes
                                                             : stack_snapshot_bytes;
  }

  void open_event(pid_t tid, int cpu) {
    perf_event_attr attributes{};
    attributes.size = sizeof(attributes);
    attributes.type = PERF_TYPE_SOFTWARE;
    attributes.config = PERF_COUNT_SW_CPU_CLOCK;
    attributes.sample_period = target_.interval;
    attributes.sample_type =
        PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
    attributes.sample_regs_user = perf_register_mask;
    attributes.sample_stack_user = get_snapshot_bytes();
    attributes.disabled = attributes.enable_on_exec = target_.is_before_exec;
    attributes.inherit = attributes.task = attributes.mmap = attributes.mmap2 = 1;
    attributes.comm = attributes.comm_exec = attributes.context_switch = 1;
    attributes.sample_id_all = attributes.use_clockid = attributes.exclude_hv = 1;
    attributes.exclude_kernel = !covers_kernel_;
    attributes.clockid = CLOCK_MONOTONIC;
    const auto fd = static_cast<int>(
        syscall(SYS_perf_event_open, &attributes, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC));
    if (fd >= 0) {
      event_fds_.push_back(fd);
      const auto [entry, is_new] = buffers_.try_emplace(cpu, fd);
      if (!is_new) ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, entry->second.fd());
    } else if (errno == EACCES && covers_kernel_) {  // perf_event_paranoid is 2 or more
      covers_kernel_ = false;
      open_event(tid, cpu);
    } else if (errno != ENODEV && errno != ESRCH) {  // the CPU is offline; the thread has exited
      throw std::system_error(errno, std::generic_category(), "perf_event_open failed");
    }
  }

  // Merges the CPUs' records by time, so that each sample is resolved in the mappings of its time.
  void drain_buffers(nanoseconds_t end_time) {
    for (;;) {
      ring_buffer_t* oldest = nullptr;
      nanoseconds_t oldest_time = end_time;
      for (auto& [cpu, buffer] : buffers_) {
        if (buffer.peek().empty() || read_time(buffer.peek()) >= oldest_time) continue;
        oldest = &buffer;
        oldest_time = read_time(buffer.peek());
      }
      if (oldest == nullptr) return;
      handle_record({oldest->peek()});
      oldest->pop();
    }
  }

  void handle_record(record_reader_t record) {
    const auto header = record.read<perf_event_header>();
    if (header.type == PERF_RECORD_SAMPLE) {
      handle_sample(record, (header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_USER);
    } else if (header.type == PERF_RECORD_MMAP2) {
      const pid_t pid = record.read<thread_t>().pid;
      const auto [begin, size, offset, device, inode, generation, flags] =
          record.read<std::array<std::uint64_t, 7>>();
      const auto* path = reinterpret_cast<const char*>(record.bytes.data());
      profile_.address_spaces[pid].add_mapping({begin, begin + size, offset, inode, path});
    } else if (header.type == PERF_RECORD_FORK || header.type == PERF_RECORD_EXIT) {
      const auto [pid, parent_pid, tid, parent_tid] = record.read<std::array<pid_t, 4>>();
      if (header.type == PERF_RECORD_EXIT) {
        waits_.handle_exit(tid);
        cpu_times_.handle_exit(tid, record.read<nanoseconds_t>());
        return profile_.remove_thread(tid);
      }
      if (pid != parent_pid) profile_.address_spaces[pid] = profile_.address_spaces[parent_pid];
      profile_.add_thread(pid, tid);
      waits_.handle_start(tid);
    } else if (header.type == PERF_RECORD_SWITCH) {
      handle_switch(record, header.misc);
    } else if (header.type == PERF_RECORD_COMM && (header.misc & PERF_RECORD_MISC_COMM_EXEC) != 0) {
      profile_.handle_exec(record.read<thread_t>().pid);
    } else if (header.type == PERF_RECORD_LOST) {
      profile_.lost_sample_count += record.read<std::array<std::uint64_t, 2>>()[1];
    }
  }

  void handle_switch(record_reader_t record, unsigned flags) {
    const pid_t tid = record.read<thread_t>().tid;
    const auto time = record.read<nanoseconds_t>();
    if ((flags & PERF_RECORD_MISC_SWITCH_OUT) == 0) {
      cpu_times_.handle_switch_in(tid, time);
      waits_.handle_wake(tid, time);
    } else {
      cpu_times_.handle_switch_out(tid, time);
      if ((flags & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT) == 0) waits_.handle_block(tid, time);
    }
  }

  // Without samples of the kernel, the time since the previous sample may have been spent there.
  nanoseconds_t take_sample_duration(pid_t tid, nanoseconds_t time) {
    const std::optional<nanoseconds_t> duration = cpu_times_.take_unsampled_time(tid, time);
    if (!duration || !covers_kernel_) return target_.interval;
    return std::min(*duration, target_.interval + max_sample_delay);
  }

  void handle_sample(record_reader_t record, bool is_in_user_mode) {
    const auto [pid, tid] = record.read<thread_t>();
    const auto time = record.read<nanoseconds_t>();
    registers_t registers;
    if (record.read<std::uint64_t>() != PERF_SAMPLE_REGS_ABI_NONE) {
      for (const int number : perf_register_order) registers[number] = record.read<address_t>();
    }
    std::span<const std::byte> stack;
    if (const auto capacity = record.read<std::uint64_t>(); capacity > 0) {
      const auto size = record_reader_t{record.bytes.subspan(capacity)}.read<std::uint64_t>();
      stack = record.bytes.first(size);
    }
    profile_.add_thread(pid, tid);  // its first record may have been lost
    waits_.handle_running(tid);
    profile_.add_sample(tid, is_in_user_mode ? thread_state_t::user : thread_state_t::kernel, -1,
                        unwind_stack(profile_.address_spaces[pid], registers, stack), time,
                        take_sample_duration(tid, time));
  }

  target_t target_;
  profile_t& profile_;
  wait_tracker_t waits_;
  cpu_time_tracker_t cpu_times_;
  bool covers_kernel_ = true;
  std::vector<int> event_fds_;
  std::map<int, ring_buffer_t> buffers_;  // by CPU
};

}  // namespace

std::unique_ptr<backend_t> create_perf_backend(const target_t& target, profile_t& profile) {
  return std::make_unique<perf_backend_t>(target, profile);
}

}  // namespace layerprof::sampler
