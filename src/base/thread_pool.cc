#include "base/thread_pool.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <climits>

#include "base/background_thread.h"
#include "base/clock.h"
#include "base/processor.h"

namespace tandem {
namespace {

using namespace std::chrono_literals;

// Spinning covers the gaps between a step's loops, and yielding those between steps.
constexpr auto kSpinTime = 30us;
constexpr auto kYieldTime = 1ms;

// Returns the value of `word` once it is no longer `old`.
int await_change(std::atomic<int>& word, int old, std::atomic<int>& sleepers) {
  const auto start = std::chrono::steady_clock::now();
  while (true) {
    for (int spin = 0; spin < 32; ++spin) {
      if (const int value = word.load(std::memory_order_acquire); value != old) return value;
      relax_processor();
    }
    const auto waited = std::chrono::steady_clock::now() - start;
    if (waited > kYieldTime) {
      ++sleepers;
      ::syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, old, nullptr, nullptr, 0);
      --sleepers;
    } else if (waited > kSpinTime) {
      std::this_thread::yield();
    }
  }
}

void wake(std::atomic<int>& word, const std::atomic<int>& sleepers) {
  if (sleepers > 0) ::syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, INT_MAX, nullptr, nullptr, 0);
}

}  // namespace

ThreadPool::ThreadPool(std::shared_ptr<const ThreadPlacement> placement)
    : placement_(std::move(placement)), shares_(placement_->threads()), dealer_(*placement_) {
  try {
    for (int thread = 1, node = 0; thread < threads(); ++thread) {
      if (thread == placement_->nodes()[node].end) ++node;
      workers_.emplace_back([this, thread, node] { work(thread, node); });
    }
  } catch (...) {
    stop();
    throw;
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  stopping_ = true;
  ++loops_started_;
  wake(loops_started_, sleeping_workers_);
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::bind(int thread, int node_index) const {
  placement_->bind_calling_thread(node_index);
  placement_->bind_to_kind_of(thread);
}

void ThreadPool::run(int tasks, const void* state, Call call) {
  if (!timing_ || tasks <= 1) return run_untimed(tasks, state, call);
  const double start = steady_seconds();
  run_untimed(tasks, state, call);
  seconds_in_loops_ += steady_seconds() - start;
}

void ThreadPool::run_untimed(int tasks, const void* state, Call call) {
  const FlushDenormals flush;
  if (trace_ != nullptr) trace_->push_back(tasks);
  if (tasks <= 1 || workers_.empty()) {
    for (int task = 0; task < tasks; ++task) call(state, task, 0);
    return;
  }
  const int ticket = tickets_++;
  for (int turn = turn_; turn != ticket;) turn = await_change(turn_, turn, sleeping_in_line_);
  call_ = call;
  state_ = state;
  unfinished_.store(tasks, std::memory_order_relaxed);
  // The shares of the other threads are empty since the last loop.
  dealer_.deal(tasks, [&](int thread, int begin, int end) {
    shares_[thread].unclaimed.store({begin, end}, std::memory_order_release);
  });
  ++loops_started_;
  wake(loops_started_, sleeping_workers_);

  const int done = drain(0, {.end = threads()});
  tasks_shared_ += tasks - done;
  for (int left = unfinished_ -= done; left != 0;) {
    left = await_change(unfinished_, left, sleeping_callers_);
  }
  ++turn_;
  wake(turn_, sleeping_in_line_);
}

// Looks at the thread's own share first, which in a long loop is enough.
bool ThreadPool::has_unclaimed(int least, int thread) const {
  for (int offset = 0; offset < threads() && least > 0; ++offset) {
    const Range range =
        shares_[(thread + offset) % threads()].unclaimed.load(std::memory_order_relaxed);
    least -= range.end - range.begin;
  }
  return least <= 0;
}

// Runs tasks until none is left for this thread, and returns how many it ran.
int ThreadPool::drain(int thread, const NodeThreads& victims) {
  const int least = dealer_.least_unclaimed(thread);
  int done = 0;
  for (int offset = 0, victim = thread; offset < victims.end - victims.first; ++offset, ++victim) {
    if (victim == victims.end) victim = victims.first;
    std::atomic<Range>& unclaimed = shares_[victim].unclaimed;
    // Thieves take from the back, which leaves the owner's run through memory unbroken.
    const bool own = offset == 0;
    Range range = unclaimed.load(std::memory_order_relaxed);
    while (range.begin < range.end) {
      if (least > 1 && !has_unclaimed(least, thread)) return done;
      const Range rest =
          own ? Range{range.begin + 1, range.end} : Range{range.begin, range.end - 1};
      if (!unclaimed.compare_exchange_weak(range, rest, std::memory_order_acquire)) continue;
      // An exception must not unwind the body from under the other threads.
      [&]() noexcept { call_(state_, own ? range.begin : rest.end, thread); }();
      ++done;
      range = rest;
    }
  }
  return done;
}

void ThreadPool::work(int thread, int node_index) {
  become_background_thread("tandem-compute");
  bind(thread, node_index);
  const FlushDenormals flush;
  for (int seen = 0;;) {
    seen = await_change(loops_started_, seen, sleeping_workers_);
    if (stopping_) return;
    const int done = drain(thread, placement_->nodes()[node_index]);
    if (done > 0 && unfinished_.fetch_sub(done) == done) wake(unfinished_, sleeping_callers_);
  }
}

}  // namespace tandem
