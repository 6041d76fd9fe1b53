#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>

namespace layerprof {

// Decides which thread gets the next chunk: a section, a single construct, or the iterations of one
// step of a dynamic loop.
//
// Two chunks can race only if different threads run them, so the race check repeats a call under
// several schedules. Write a chunk's index in base `team_size`. Schedule 0 assigns chunks
// round-robin, starting with thread 1. Schedule s > 0 assigns a chunk by the sum of all but the
// lowest s - 1 digits. Any two chunks below team_size^s therefore run on different threads in at
// least one of the schedules 0 to s. OpenMP permits each of these schedules, so none of them causes
// a false positive.
class chunk_scheduler_t {
 public:
  // Without a `schedule_index`, each chunk goes to the first thread that requests it.
  explicit chunk_scheduler_t(std::optional<std::size_t> schedule_index)
      : schedule_index_(schedule_index) {}

  // Returns whether `thread` may take the next chunk.
  bool can_take_chunk(std::size_t thread, std::size_t team_size) const {
    if (!schedule_index_) return true;
    if (*schedule_index_ == 0) return (next_chunk_ + 1) % team_size == thread;
    std::size_t digit_sum = 0;
    for (std::size_t rest = next_chunk_, position = 1; rest != 0; rest /= team_size, ++position) {
      if (position >= *schedule_index_) digit_sum += rest % team_size;
    }
    return digit_sum % team_size == thread;
  }

  // Advances to the next chunk. `team_size` is at least 2.
  void record_chunk_assigned(std::size_t team_size) {
    std::size_t count = 2;
    for (std::size_t rest = next_chunk_++ / team_size; rest != 0; rest /= team_size) ++count;
    schedule_count_ = std::max(schedule_count_, count);
  }

  // Call this at a barrier, since chunks on opposite sides of one cannot race.
  void reset_chunk_index() { next_chunk_ = 0; }

  // Assigns all further chunks to the first thread that requests them.
  void disable_schedule() {
    is_schedule_abandoned_ |= schedule_index_.has_value();
    schedule_index_.reset();
  }

  // Whether some chunks were not assigned by the requested schedule.
  bool is_schedule_abandoned() const { return is_schedule_abandoned_; }

  // The number of schedules that separate every pair of the chunks so far; 0 if there were none.
  std::size_t schedule_count() const { return schedule_count_; }

 private:
  std::optional<std::size_t> schedule_index_;
  std::size_t next_chunk_ = 0, schedule_count_ = 0;
  bool is_schedule_abandoned_ = false;
};

}  // namespace layerprof
