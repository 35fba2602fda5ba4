#include "threads.hpp"

#include <algorithm>
#include <exception>
#include <mutex>

#ifdef _OPENMP
#include <omp.h>
#include <pthread.h>
#endif

namespace dpfm {

#ifdef _OPENMP
namespace {

// libgomp's threads do not survive a fork, and a child that waits for them hangs.
bool forked = false;
[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] { forked = true; });

}  // namespace

bool has_openmp() { return true; }
int thread_limit() { return forked ? 1 : omp_get_max_threads(); }
#else
bool has_openmp() { return false; }
int thread_limit() { return 1; }
#endif

void run_workers(std::int64_t tasks, [[maybe_unused]] int threads,
                 const std::function<void(TaskQueue&)>& worker) {
  TaskQueue queue(tasks);
#ifdef _OPENMP
  if (threads > 1 && tasks > 1 && !forked) {
    std::exception_ptr failure;
    std::mutex lock;
#pragma omp parallel num_threads(static_cast<int>(std::min<std::int64_t>({threads, tasks, 1024})))
    try {
      worker(queue);
    } catch (...) {
      const std::scoped_lock guard(lock);
      failure = std::current_exception();
    }
    if (failure) std::rethrow_exception(failure);
    return;
  }
#endif
  worker(queue);
}

void for_blocks(std::int64_t size, std::int64_t block, int threads,
                const std::function<void(std::int64_t, std::int64_t)>& body) {
  run_workers((size + block - 1) / block, threads, [&](TaskQueue& queue) {
    for (std::int64_t task; queue.take(task);)
      body(task * block, std::min(size, (task + 1) * block));
  });
}

}  // namespace dpfm
