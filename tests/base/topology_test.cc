#include "base/topology.h"

#include <gtest/gtest.h>
#include <sched.h>

#include <array>
#include <cstdlib>
#include <latch>
#include <thread>

#include "base/thread_pool.h"

namespace tandem {
namespace {

using Nodes = std::vector<std::array<int, 3>>;

class Topology : public testing::Test {
 protected:
  void TearDown() override {
    ::unsetenv("HWLOC_SYNTHETIC");
    ::unsetenv("HWLOC_THISSYSTEM");
  }

  static Nodes deal(const char* machine, int threads) {
    ::setenv("HWLOC_SYNTHETIC", machine, 1);
    const auto placement = place_threads(threads);
    Nodes nodes;
    for (const auto& [node, first, end] : placement->nodes()) nodes.push_back({node, first, end});
    return nodes;
  }
};

TEST_F(Topology, ThreadsAreDealtToNodesInProportionToTheirCores) {
  constexpr const char* kFourNodes = "package:2 numa:2 core:16 pu:2";
  EXPECT_EQ(deal(kFourNodes, 64), (Nodes{{0, 0, 16}, {1, 16, 32}, {2, 32, 48}, {3, 48, 64}}));
  EXPECT_EQ(allowed_cores(), 64);
  EXPECT_EQ(deal(kFourNodes, 6), (Nodes{{0, 0, 2}, {1, 2, 3}, {2, 3, 5}, {3, 5, 6}}));
  EXPECT_EQ(deal(kFourNodes, 2), (Nodes{{0, 0, 1}, {2, 1, 2}}));
  EXPECT_EQ(deal(kFourNodes, 1), (Nodes{{0, 0, 1}}));
  EXPECT_EQ(deal("package:2 core:8 pu:1", 16), (Nodes{{0, 0, 16}}));
}

TEST_F(Topology, ASecondKindOfMemoryGetsNoThreads) {
  EXPECT_EQ(deal("package:2 [numa] [numa] core:4 pu:1", 8), (Nodes{{0, 0, 4}, {2, 4, 8}}));
}

// Two real processors pose as two nodes.
TEST_F(Topology, ThreadsAreBoundToTheirNodes) {
  const auto own_processors = [] {
    cpu_set_t set;
    ::sched_getaffinity(0, sizeof(set), &set);
    return std::array{CPU_ISSET(0, &set) != 0, CPU_ISSET(1, &set) != 0};
  };
  if (own_processors() != std::array{true, true}) GTEST_SKIP() << "needs processors 0 and 1";
  ::setenv("HWLOC_SYNTHETIC", "numa:2 core:1 pu:1", 1);
  ::setenv("HWLOC_THISSYSTEM", "1", 1);
  std::array<std::array<bool, 2>, 4> seen{};
  std::thread([&] {
    ThreadPool pool(place_threads(4));
    pool.adopt_caller();
    std::latch all_here(4);
    pool.for_each(4, [&](int, int thread) {
      all_here.arrive_and_wait();
      seen[thread] = own_processors();
    });
  }).join();
  for (int thread = 0; thread < 4; ++thread) {
    EXPECT_EQ(seen[thread], (std::array{thread < 2, thread >= 2})) << thread;
  }
}

}  // namespace
}  // namespace tandem
