#include <fmt/core.h>
#include <gtest/gtest.h>
#include <sched.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <latch>
#include <thread>
#include <utility>

#include "base/core_kinds.h"
#include "base/thread_pool.h"
#include "base/topology.h"

namespace tandem {
namespace {

using Kinds = std::vector<std::array<int, 3>>;  // speed, cores, threads

struct Cluster {
  int cores = 0;
  int megahertz = 0;
  const char* type = "";
  int capacity = 1024;
  bool in_level_3 = true;
};

class Hybrid : public testing::Test {
 protected:
  void TearDown() override {
    ::unsetenv("HWLOC_XMLFILE");
    ::unsetenv("HWLOC_THISSYSTEM");
    std::filesystem::remove(path_);
  }

  // Clusters within the level 3 cache come first.
  void pose_as(const std::vector<Cluster>& clusters) const {
    const auto object = [](const char* type, unsigned cpus, const std::string& more,
                           const std::string& inside) {
      return fmt::format(
          R"(<object type="{0}" cpuset="{1:#x}" complete_cpuset="{1:#x}" nodeset="0x1" )"
          R"(complete_nodeset="0x1" {2}>{3}</object>)",
          type, cpus, more, inside);
    };
    std::string inside;
    std::string outside;
    std::string kinds;
    unsigned cached = 0;
    unsigned next = 0;
    for (const Cluster& cluster : clusters) {
      const unsigned cpus = ((1U << cluster.cores) - 1) << next;
      if (cluster.in_level_3) cached |= cpus;
      for (int core = 0; core < cluster.cores; ++core, ++next) {
        const std::string index = fmt::format(R"(os_index="{}")", next);
        (cluster.in_level_3 ? inside : outside) +=
            object("Core", 1U << next, index, object("PU", 1U << next, index, ""));
      }
      kinds +=
          fmt::format(R"(<cpukind cpuset="{:#x}"><info name="FrequencyMaxMHz" value="{}"/>)"
                      R"(<info name="CoreType" value="{}"/><info name="LinuxCapacity" value="{}"/>)"
                      "</cpukind>",
                      cpus, cluster.megahertz, cluster.type, cluster.capacity);
    }
    if (cached != 0) inside = object("L3Cache", cached, R"(depth="3" cache_type="0")", inside);
    const unsigned all = (1U << next) - 1;
    const std::string node = object("NUMANode", all, R"(os_index="0")", "");
    const std::string allowed = fmt::format(R"(allowed_cpuset="{:#x}" allowed_nodeset="0x1")", all);
    std::ofstream(path_) << "<?xml version=\"1.0\"?>\n<!DOCTYPE topology SYSTEM "
                            "\"hwloc2.dtd\">\n<topology version=\"2.0\">"
                         << object("Machine", all, allowed, node + inside + outside) << kinds
                         << "</topology>";
    ::setenv("HWLOC_XMLFILE", path_.c_str(), 1);
  }

  static Kinds kinds_for(int threads) {
    const auto placement = place_threads(threads);
    Kinds kinds;
    for (const auto& [speed, cores, first, end] : placement->kinds())
      kinds.push_back({speed, cores, end - first});
    return kinds;
  }

  static std::vector<int> first_shares(int threads, int tasks) {
    std::vector<int> shares(threads);
    TaskDealer(*place_threads(threads)).deal(tasks, [&](int thread, int begin, int end) {
      shares[thread] = end - begin;
    });
    return shares;
  }

 private:
  std::filesystem::path path_ = fmt::format("{}hybrid-{}.xml", testing::TempDir(), ::getpid());
};

TEST_F(Hybrid, FastCoresFillFirstAndLowPowerOnesOnlyOnRequest) {
  pose_as({{2, 5000, "IntelCore"},
           {4, 4700, "IntelCore"},
           {8, 4000, "IntelAtom"},
           {2, 2500, "IntelAtom", 1024, false}});
  EXPECT_EQ(allowed_cores(), 14);
  EXPECT_EQ(kinds_for(4), (Kinds{{100, 6, 4}, {40, 8, 0}, {25, 2, 0}}));
  EXPECT_EQ(kinds_for(14), (Kinds{{100, 6, 6}, {40, 8, 8}, {25, 2, 0}}));
  EXPECT_EQ(kinds_for(20), (Kinds{{100, 6, 10}, {40, 8, 8}, {25, 2, 2}}));
}

TEST_F(Hybrid, ArmCoresGoByCapacityAndNeedNoLevel3Cache) {
  pose_as({{4, 1800, "", 410, false}, {4, 2400, "", 1024, false}});
  EXPECT_EQ(allowed_cores(), 8);
  EXPECT_EQ(kinds_for(6), (Kinds{{100, 4, 4}, {40, 4, 2}}));
}

TEST_F(Hybrid, FavouredCoresAreNoKindOfTheirOwn) {
  pose_as({{1, 5300}, {3, 4900}});
  EXPECT_EQ(allowed_cores(), 4);
  EXPECT_EQ(kinds_for(4), Kinds());
  EXPECT_EQ(first_shares(4, 10), (std::vector{3, 2, 3, 2}));
}

TEST_F(Hybrid, FirstSharesFollowSpeedAndSmallLoopsStayOnFastCores) {
  pose_as({{2, 5000, "IntelCore"}, {2, 4000, "IntelAtom"}});
  EXPECT_EQ(first_shares(4, 28), (std::vector{10, 10, 4, 4}));
  EXPECT_EQ(first_shares(4, 4), (std::vector{2, 2, 0, 0}));
}

// The fast thread holds its first task until the slow one has taken all that it may.
TEST_F(Hybrid, ASlowCoreLeavesTheLastTasks) {
  pose_as({{1, 4000, "IntelCore"}, {1, 2000, "IntelAtom"}});
  ThreadPool pool(place_threads(2));
  constexpr int kTasks = 20;
  constexpr int kLeft = 3;  // a fourth would take the fast core as long as one takes the slow
  std::latch fast_has_begun(1);
  std::latch slow_is_done(kTasks - 1 - kLeft);
  std::array<int, 2> done{};
  pool.for_each(kTasks, [&](int, int thread) {
    if (thread == 1) {
      fast_has_begun.wait();
      if (++done[1] <= kTasks - 1 - kLeft) slow_is_done.count_down();
    } else if (++done[0] == 1) {
      fast_has_begun.count_down();
      slow_is_done.wait();
      // Room for the slow thread to break the rule.
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
  });
  EXPECT_EQ(done, (std::array{1 + kLeft, kTasks - 1 - kLeft}));
}

// Two real processors pose as two kinds, of which the second is the fast one.
TEST_F(Hybrid, TheCallerIsBoundToTheFastCores) {
  const auto own_processors = [] {
    cpu_set_t set;
    ::sched_getaffinity(0, sizeof(set), &set);
    return std::array{CPU_ISSET(0, &set) != 0, CPU_ISSET(1, &set) != 0};
  };
  if (own_processors() != std::array{true, true}) GTEST_SKIP() << "needs processors 0 and 1";
  pose_as({{1, 2000}, {1, 4000}});
  ::setenv("HWLOC_THISSYSTEM", "1", 1);
  std::array<std::array<bool, 2>, 2> seen{};
  std::thread([&] {
    ThreadPool pool(place_threads(2));
    pool.adopt_caller();
    std::latch both_here(2);
    std::array<bool, 2> arrived{};
    pool.for_each(8, [&](int, int thread) {
      if (!std::exchange(arrived[thread], true)) both_here.arrive_and_wait();
      seen[thread] = own_processors();
    });
  }).join();
  EXPECT_EQ(seen[0], (std::array{false, true}));
  EXPECT_EQ(seen[1], (std::array{true, false}));
}

TEST(SharesOfCores, MixTheKindsAndLeaveOutThoseOfLowPower) {
  std::array<std::max_align_t, 7> handles{};
  const auto cores = [&](std::initializer_list<int> indices) {
    std::vector<hwloc_obj*> chosen;
    for (const int index : indices) chosen.push_back(reinterpret_cast<hwloc_obj*>(&handles[index]));
    return chosen;
  };
  const CoreKind hybrid[] = {
      {100, false, cores({0, 1})}, {60, false, cores({2, 3, 4})}, {30, true, cores({5, 6})}};
  EXPECT_EQ(share_of_cores(hybrid, 0, 2), cores({0, 2}));
  EXPECT_EQ(share_of_cores(hybrid, 1, 2), cores({1, 3}));
  const CoreKind alike[] = {{100, false, cores({0, 1, 2, 3, 4})}};
  EXPECT_EQ(share_of_cores(alike, 1, 2), cores({2, 3}));
}

}  // namespace
}  // namespace tandem
