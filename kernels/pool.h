// The thread pool, and the scratch memory of its threads.
#pragma once

#include <cstddef>
#include <cstdint>

namespace stapes {

class Pool;

// Holds this process's pool of that many threads for one caller at a time.
class PoolLock {
 public:
  explicit PoolLock(int threads);
  ~PoolLock();
  PoolLock(const PoolLock&) = delete;
  PoolLock& operator=(const PoolLock&) = delete;
  Pool& pool;
};

int thread_count(const Pool& pool);

// Memory for all the tasks of one kernel, aligned to a cache line and valid until the next call.
uint8_t* shared_scratch(Pool& pool, size_t bytes);

// The work and span of parallel code, as Cilkview reports them. One core measures them for any number of threads.
struct WorkSpan {
  int64_t barriers, tasks;  // of the runs that are shared out
  double work_s;            // the time of all tasks
  double span_s;            // what it would be if each task went to the first free thread, and barriers were free
};

// Between these calls the pool starts no thread: it runs every task on the caller, and times it.
void start_profiling(Pool& pool);
WorkSpan stop_profiling(Pool& pool);

// Runs tasks 0 to count - 1, on the caller too, each with `scratch_bytes` of its own. Tasks never throw.
using Task = void (*)(const void* context, int index, uint8_t* scratch);
void run_tasks(Pool& pool, int count, size_t scratch_bytes, Task task, const void* context);

}  // namespace stapes
