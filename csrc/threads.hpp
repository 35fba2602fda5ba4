// All use of OpenMP. Without it, the same code runs on one thread.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>

namespace dpfm {

bool has_openmp();

// What OMP_NUM_THREADS and threadpoolctl allow at this moment.
int thread_limit();

// Gives back the memory that threads have freed, which glibc would keep for each one's own use.
void release_free_memory();

// Deals out the numbers 0 .. size - 1, each to one thread.
class TaskQueue {
 public:
  explicit TaskQueue(std::int64_t size) : size_(size) {}
  std::int64_t size() const { return size_; }
  bool take(std::int64_t& task) {
    task = next_.fetch_add(1, std::memory_order_relaxed);
    return task < size_;
  }

 private:
  std::int64_t size_;
  alignas(64) std::atomic<std::int64_t> next_{0};
};

// Runs `worker` once on each thread; rethrows on the caller's thread what a worker throws.
void run_workers(std::int64_t tasks, int threads, const std::function<void(TaskQueue&)>& worker);

// Calls `body(begin, end)` on blocks of 0 .. size. The blocks do not depend on `threads`.
void for_blocks(std::int64_t size, std::int64_t block, int threads,
                const std::function<void(std::int64_t, std::int64_t)>& body);

}  // namespace dpfm
