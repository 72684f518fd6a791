#include "pool.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#ifndef _WIN32
#include <pthread.h>
#endif
#if defined(__x86_64__) || defined(_M_X64)
#include <immintrin.h>
#endif

namespace stapes {
namespace {

using std::chrono::microseconds;

// Waking a sleeper costs about as much as a small product, so a waiter first spins. It soon offers its
// core at each turn, since the thread that it waits for may be queued behind it.
constexpr microseconds kYieldAfter{15};
constexpr microseconds kSleepAfter{400};

void cpu_relax() {
#if defined(__x86_64__) || defined(_M_X64)
  _mm_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// Lets threads wait for a condition on sequentially consistent atomics: they spin, then yield, then sleep.
class SpinThenSleep {
 public:
  template <class Ready>
  void wait(Ready ready) {
    if (ready()) return;
    const auto start = std::chrono::steady_clock::now();
    for (;;) {
      for (int spin = 0; spin < 16; ++spin, cpu_relax())
        if (ready()) return;
      const auto waited = std::chrono::steady_clock::now() - start;
      if (waited > kSleepAfter) break;
      if (waited > kYieldAfter) std::this_thread::yield();
    }
    std::unique_lock<std::mutex> lock(mutex_);
    ++sleepers_;
    // Waking once is enough even if others took the work: more is likely to follow at once.
    if (!ready()) woken_.wait(lock);
    --sleepers_;
  }

  void wake() {
    if (sleepers_ == 0) return;
    {
      std::lock_guard<std::mutex> lock(mutex_);
    }
    woken_.notify_all();
  }

 private:
  std::atomic<int> sleepers_{0};
  std::mutex mutex_;
  std::condition_variable woken_;
};

class Scratch {
 public:
  uint8_t* reserve(size_t bytes) {
    if (bytes > capacity_) {
      lines_.reset(new Line[bytes / sizeof(Line) + 1]);
      capacity_ = bytes;
    }
    return reinterpret_cast<uint8_t*>(lines_.get());
  }

 private:
  struct alignas(64) Line {
    uint8_t bytes[64];
  };
  std::unique_ptr<Line[]> lines_;
  size_t capacity_ = 0;
};

}  // namespace

// A run ends when its tasks are done, not when every thread has shown up, so a thread that the system
// has set aside holds nobody back unless it is in the middle of a task.
class Pool {
 public:
  explicit Pool(int size) : threads(size) {}

  void run(int count, size_t scratch_bytes, Task task, const void* context) {
    const size_t stride = (scratch_bytes + 127) / 128 * 128;
    uint8_t* const scratch = own_.reserve(stride * threads);
    if (profile) return run_profiled(count, task, context, scratch);
    if (count <= 1 || threads == 1) {
      for (int index = 0; index < count; ++index) task(context, index, scratch);
      return;
    }
    for (; started_ < threads; ++started_) std::thread([this, id = started_] { worker_loop(id); }).detach();
    run_ = {task, context, count, scratch, stride};
    unfinished_.store(count, std::memory_order_relaxed);
    unclaimed_ = count;
    idle_.wake();
    work(0);
    while (unfinished_ != 0) finishing_.wait([this] { return unfinished_ == 0; });
  }

  const int threads;
  std::mutex caller_mutex;
  Scratch shared;
  std::optional<WorkSpan> profile;

 private:
  void run_profiled(int count, Task task, const void* context, uint8_t* scratch) {
    std::vector<double> busy_s(threads);
    for (int index = 0; index < count; ++index) {
      const auto start = std::chrono::steady_clock::now();
      task(context, index, scratch);
      const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
      *std::min_element(busy_s.begin(), busy_s.end()) += took.count();
      profile->work_s += took.count();
    }
    profile->span_s += *std::max_element(busy_s.begin(), busy_s.end());
    if (count <= 1) return;
    profile->barriers += 1;
    profile->tasks += count;
  }

  void work(int id) {
    int done = 0;
    for (int left = unclaimed_; left > 0;) {
      if (!unclaimed_.compare_exchange_weak(left, left - 1)) continue;
      // The run cannot end while we hold one of its tasks, so only now is it safe to read.
      run_.task(run_.context, run_.count - left, run_.scratch + id * run_.stride);
      ++done;
      left = unclaimed_;
    }
    if (done > 0 && unfinished_.fetch_sub(done) == done) finishing_.wake();
  }

  void worker_loop(int id) {
    for (;;) {
      idle_.wait([this] { return unclaimed_ > 0; });
      work(id);
    }
  }

  struct Run {
    Task task;
    const void* context;
    int count;
    uint8_t* scratch;
    size_t stride;
  };
  Scratch own_;
  int started_ = 1;
  SpinThenSleep idle_, finishing_;
  alignas(64) std::atomic<int> unclaimed_{0};
  Run run_{};
  alignas(64) std::atomic<int> unfinished_{0};
};

namespace {

// Pools live as long as the process, so nothing has to be joined while it exits.
struct Registry {
  std::mutex mutex;
  std::map<int, Pool> pools;
};

Registry* registry = [] {
#ifndef _WIN32
  // A forked child has none of the threads, and perhaps a lock that nobody will release.
  pthread_atfork(nullptr, nullptr, [] { registry = new Registry; });
#endif
  return new Registry;
}();

Pool& pool_of(int threads) {
  std::lock_guard<std::mutex> lock(registry->mutex);
  return registry->pools.try_emplace(threads, threads).first->second;
}

}  // namespace

PoolLock::PoolLock(int threads) : pool(pool_of(threads)) { pool.caller_mutex.lock(); }

PoolLock::~PoolLock() { pool.caller_mutex.unlock(); }

int thread_count(const Pool& pool) { return pool.threads; }

uint8_t* shared_scratch(Pool& pool, size_t bytes) { return pool.shared.reserve(bytes); }

void start_profiling(Pool& pool) { pool.profile = WorkSpan{}; }

WorkSpan stop_profiling(Pool& pool) {
  const WorkSpan found = pool.profile.value_or(WorkSpan{});
  pool.profile.reset();
  return found;
}

void run_tasks(Pool& pool, int count, size_t scratch_bytes, Task task, const void* context) {
  pool.run(count, scratch_bytes, task, context);
}

}  // namespace stapes
