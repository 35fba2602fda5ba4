#include "threads.hpp"

#include <algorithm>
#include <exception>
#include <fstream>
#include <future>
#include <mutex>
#include <sstream>
#include <string>
#include <vector>

#ifdef __GLIBC__
#include <malloc.h>
#endif

#ifdef _OPENMP
#include <omp.h>
#include <pthread.h>
#endif

namespace dpfm {

#ifdef _OPENMP
namespace {

// Whether this process began by a fork without an exec. Linux flags that, in the ninth field.
bool began_by_fork() {
  constexpr unsigned kForkWithoutExec = 0x40;
  std::string line, skipped;
  std::getline(std::ifstream("/proc/self/stat"), line, '\0');
  std::istringstream fields(line.substr(line.rfind(')') + 1));
  for (int field = 3; field < 9; ++field) fields >> skipped;
  unsigned flags = 0;
  fields >> flags;
  return flags & kForkWithoutExec;
}

const bool loaded_after_fork = began_by_fork();
bool forked = false;
[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] { forked = true; });

}  // namespace

bool has_openmp() { return true; }
int thread_limit() { return forked ? 1 : omp_get_max_threads(); }
#else
bool has_openmp() { return false; }
int thread_limit() { return 1; }
#endif

void release_free_memory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

void run_workers(std::int64_t tasks, [[maybe_unused]] int threads,
                 const std::function<void(TaskQueue&)>& worker) {
  TaskQueue queue(tasks);
#ifdef _OPENMP
  if (threads > 1 && tasks > 1) {
    std::exception_ptr failure;
    std::mutex lock;
    const auto work = [&] {
      try {
        worker(queue);
      } catch (...) {
        const std::scoped_lock guard(lock);
        failure = std::current_exception();
      }
    };
    const int team = static_cast<int>(std::min<std::int64_t>({threads, tasks, 1024}));
    if (forked || loaded_after_fork) {
      // Plain threads, since OpenMP can hang here: libgomp waits for a team that the fork has
      // lost, and LLVM's runtime deadlocks if each call starts its team from a new thread.
      std::vector<std::future<void>> others(team - 1);  // their destructors wait
      for (auto& other : others) other = std::async(std::launch::async, work);
      work();
    } else {
#pragma omp parallel num_threads(team)
      work();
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
