#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <thread>
#include <vector>

#include "base/task_dealer.h"
#include "base/thread_placement.h"

namespace tandem {

// Runs loops on the calling thread and its workers, with denormals flushed in all of them.
//
// Each thread starts on a contiguous share of the tasks, then steals: a worker on its own NUMA
// node, and the caller anywhere. A loop ends when its tasks are done, not when every worker has
// come by, so a worker that has lost its core delays nobody unless it holds a task. Idle workers
// spin briefly, then yield, then sleep. A worker on a slow core leaves a loop's last tasks to
// faster ones.
class ThreadPool {
 public:
  explicit ThreadPool(std::shared_ptr<const ThreadPlacement> placement);
  explicit ThreadPool(int threads) : ThreadPool(std::make_shared<ThreadPlacement>(threads)) {}
  ~ThreadPool();

  int threads() const { return static_cast<int>(shares_.size()); }
  const ThreadPlacement& placement() const { return *placement_; }
  // For the thread that will call for_each from now on. Threads that it starts inherit its cores.
  void adopt_caller() const { bind(0, 0); }

  // Calls body(task, thread) for each task in [0, tasks). Callers take turns, loop by loop, in
  // the order of their coming. `body` must not throw.
  template <typename Body>
  void for_each(int tasks, const Body& body) {
    run(tasks, &body, [](const void* state, int task, int thread) {
      (*static_cast<const Body*>(state))(task, thread);
    });
  }

  // How many tasks have run on a thread other than the caller's.
  std::uint64_t tasks_shared() const { return tasks_shared_; }
  // Adds each loop's number of tasks to `counts`, until that is null.
  void trace(std::vector<int>* counts) { trace_ = counts; }
  // From now on, adds up the time of loops with several tasks. For a pool with one caller at a
  // time.
  void start_timing() { timing_ = true; }
  double seconds_in_loops() const { return seconds_in_loops_; }

 private:
  using Call = void (*)(const void* state, int task, int thread);

  struct Range {
    int begin = 0;
    int end = 0;
  };
  struct alignas(64) Share {
    alignas(8) std::atomic<Range> unclaimed;
  };

  void run(int tasks, const void* state, Call call);
  void run_untimed(int tasks, const void* state, Call call);
  bool has_unclaimed(int least, int thread) const;
  void bind(int thread, int node_index) const;
  int drain(int thread, const NodeThreads& victims);
  void work(int thread, int node_index);
  void stop();

  std::shared_ptr<const ThreadPlacement> placement_;
  std::vector<Share> shares_;
  TaskDealer dealer_;
  std::vector<std::thread> workers_;
  std::vector<int>* trace_ = nullptr;
  bool timing_ = false;

  // A thread reads these two only after claiming a task, which keeps their loop from ending.
  alignas(64) Call call_ = nullptr;
  const void* state_ = nullptr;
  std::atomic<int> loops_started_ = 0;
  std::atomic<bool> stopping_ = false;
  alignas(64) std::atomic<int> unfinished_ = 0;
  alignas(64) std::atomic<int> sleeping_workers_ = 0;
  std::atomic<int> sleeping_callers_ = 0;
  alignas(64) std::atomic<int> tickets_ = 0;
  std::atomic<int> turn_ = 0;
  std::atomic<int> sleeping_in_line_ = 0;
  // Each loop writes these, so they stay off the lines that workers read.
  std::uint64_t tasks_shared_ = 0;
  double seconds_in_loops_ = 0;
};

}  // namespace tandem
