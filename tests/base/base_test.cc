#include <gtest/gtest.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <latch>
#include <thread>

#include "base/file.h"
#include "base/log.h"
#include "base/resources.h"
#include "base/thread_pool.h"
#include "base/topology.h"
#include "support/draws.h"
#include "support/scratch_folder.h"

namespace tandem {
namespace {

constexpr std::int64_t kGiB = 1 << 30;

// Runs body(thread) once on each of the pool's threads.
template <typename Body>
void on_every_thread(ThreadPool& pool, const Body& body) {
  std::latch all_here(pool.threads());
  pool.for_each(pool.threads(), [&](int, int thread) {
    all_here.arrive_and_wait();
    body(thread);
  });
}

TEST(ThreadPool, RunsEachTaskOnceEvenWithMoreThreadsThanCores) {
  Draws draw(1);
  for (const int threads : {1, 2, 3, 16}) {
    ThreadPool pool(threads);
    for (int loop = 0; loop < 500; ++loop) {
      std::vector<int> runs(draw.between(0, 70));
      pool.for_each(static_cast<int>(runs.size()), [&](int task, int) { ++runs[task]; });
      ASSERT_EQ(runs, std::vector<int>(runs.size(), 1));
    }
  }
}

TEST(ThreadPool, OthersFinishTheShareOfAThreadThatIsStuck) {
  ThreadPool pool(2);
  std::latch others(99);
  std::atomic<int> done = 0;
  pool.for_each(100, [&](int task, int) {
    task == 50 ? others.wait() : others.count_down();
    ++done;
  });
  EXPECT_EQ(done, 100);
}

TEST(ThreadPool, WorkersSleepWhenIdleAndWakeAgain) {
  ThreadPool pool(2);
  std::array<pid_t, 2> ids{};
  on_every_thread(pool, [&](int thread) { ids[thread] = ::gettid(); });
  const auto asleep = [&] {
    return read_file("/proc/self/task/" + std::to_string(ids[1]) + "/stat").find(") S ") !=
           std::string::npos;
  };
  for (int poll = 0; poll < 10'000 && !asleep(); ++poll) ::usleep(1000);
  EXPECT_TRUE(asleep());
  on_every_thread(pool, [](int) {});
  EXPECT_EQ(pool.tasks_shared(), 2);
}

TEST(ThreadPool, FlushesDenormalsInEveryThreadAndOnlyDuringALoop) {
  ThreadPool pool(3);
  const volatile float tiny = 1e-20F;
  std::array<float, 3> products{1, 1, 1};
  on_every_thread(pool, [&](int thread) { products[thread] = tiny * tiny; });
  EXPECT_EQ(products, (std::array<float, 3>{}));
  EXPECT_GT(tiny * tiny, 0);
}

TEST(Resources, CoresFollowTheAffinityMask) {
  std::thread([] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(::sched_getcpu(), &one);
    ASSERT_EQ(::sched_setaffinity(0, sizeof(one), &one), 0);
    EXPECT_EQ(allowed_cores(), 1);
  }).join();
}

TEST(Resources, FollowTheTightestAncestorInCgroupV2) {
  const ScratchFolder root;
  root.write("proc/meminfo", "MemTotal: 67108864 kB\nMemAvailable:   33554432 kB\n");
  EXPECT_EQ(compute_threads(64, root.path()), 64);
  EXPECT_EQ(available_memory(root.path()), 32 * kGiB);

  root.write("proc/self/cgroup", "0::/pod/app\n");
  root.write("sys/fs/cgroup/pod/cpu.max", "250000 100000\n");
  root.write("sys/fs/cgroup/pod/app/cpu.max", "max 100000\n");
  root.write("sys/fs/cgroup/pod/memory.max", "max\n");
  root.write("sys/fs/cgroup/pod/app/memory.max", std::to_string(4 * kGiB));
  root.write("sys/fs/cgroup/pod/app/memory.stat", "file 99\nanon " + std::to_string(kGiB));
  EXPECT_EQ(compute_threads(64, root.path()), 2);
  EXPECT_EQ(compute_threads(1, root.path()), 1);
  EXPECT_EQ(available_memory(root.path()), 3 * kGiB);

  root.write("sys/fs/cgroup/pod/app/memory.high", std::to_string(5 * kGiB));
  EXPECT_EQ(available_memory(root.path()), 3 * kGiB);
  root.write("sys/fs/cgroup/pod/app/memory.high", std::to_string(3 * kGiB));
  EXPECT_EQ(available_memory(root.path()), 2 * kGiB);
  root.write("sys/fs/cgroup/pod/memory.high", std::to_string(kGiB));
  EXPECT_EQ(available_memory(root.path()), kGiB);
}

TEST(Resources, FollowCgroupV1AsAContainerSeesIt) {
  const ScratchFolder root;
  root.write("proc/meminfo", "MemAvailable: 33554432 kB\n");
  root.write("proc/self/cgroup", "5:cpuset:/x\n4:cpu,cpuacct:/docker/x\n3:memory:/docker/x\n");
  root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
  root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", std::to_string(2 * kGiB));
  EXPECT_EQ(compute_threads(64, root.path()), 1);
  EXPECT_EQ(available_memory(root.path()), 2 * kGiB);

  root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(compute_threads(64, root.path()), 64);
}

TEST(Log, ControlCharactersStayText) {
  EXPECT_EQ(printable("a\n\x1b[2J\u009bé©"), "a\\x0a\\x1b[2J\\x9bé©");
  EXPECT_EQ(printable("a\n\r", "\n"), "a\n\\x0d");
}

}  // namespace
}  // namespace tandem
