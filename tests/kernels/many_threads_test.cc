// What a large machine would do, which a small one can check but not time.

#include <algorithm>
#include <atomic>
#include <functional>
#include <mutex>
#include <thread>

#include "backends/cpu/attention.h"
#include "backends/cpu/linear.h"
#include "kernels/compare.h"

namespace tandem {
namespace {

constexpr int kManyThreads = 64;

class RecordingPlacement final : public ThreadPlacement {
 public:
  explicit RecordingPlacement(std::vector<NodeThreads> nodes) : ThreadPlacement(std::move(nodes)) {}

  void bind_calling_thread(int index) const override {
    const std::scoped_lock lock(mutex_);
    threads_.emplace_back(std::this_thread::get_id(), index);
  }
  void bind_memory(int index, std::span<std::byte> bytes) const override {
    regions_.emplace_back(bytes, index);
  }

  int node_of_calling_thread() const {
    const std::scoped_lock lock(mutex_);
    return std::ranges::find(threads_, std::this_thread::get_id(), &BoundThread::first)->second;
  }
  int node_of(const std::byte* address) const {
    for (const auto& [bytes, index] : regions_) {
      if (address >= bytes.data() && address < bytes.data() + bytes.size()) return index;
    }
    return -1;
  }

 private:
  using BoundThread = std::pair<std::thread::id, int>;

  mutable std::mutex mutex_;
  mutable std::vector<BoundThread> threads_;
  mutable std::vector<std::pair<std::span<std::byte>, int>> regions_;
};

class OnPiece final : public CpuEpilogue {
 public:
  using Body = std::function<void(int, int, int, int)>;
  OnPiece(int grain, Body body) : grain_(grain), body_(std::move(body)) {}

  int grain() const override { return grain_; }
  void run(int first_row, int end_row, int first_column, int end_column) const override {
    body_(first_row, end_row, first_column, end_column);
  }

 private:
  int grain_;
  Body body_;
};

Matrix blank_matrix(Cpu& cpu, Arena& arena, int outputs, int inputs, int strip = 1) {
  return allocate_matrix(
      cpu, arena, {.outputs = outputs, .inputs = inputs, .format = WeightFormat::kInt8}, strip);
}

TEST(ManyThreads, EachPanelLiesOnTheNodeOfTheThreadThatReadsIt) {
  const auto placement = std::make_shared<RecordingPlacement>(
      std::vector<NodeThreads>{{0, 0, 2}, {1, 2, 5}, {3, 5, 6}});
  Cpu cpu(supported_isas().back(), placement);
  cpu.pool().adopt_caller();
  Arena arena;
  const Matrix matrix = blank_matrix(cpu, arena, 12 * kPanel, kGroup);
  for (const int rows : {1, 100}) {
    // The caller may steal from any node, so it is held up until the rest is done.
    std::atomic<int> left = rows * matrix.panels();
    const auto caller = std::this_thread::get_id();
    const OnPiece check(kPanel, [&](int first_row, int end_row, int column, int) {
      if (std::this_thread::get_id() != caller) {
        EXPECT_EQ(placement->node_of(panel_of(matrix, column / kPanel)),
                  placement->node_of_calling_thread());
      }
      left -= end_row - first_row;
      while (std::this_thread::get_id() == caller && left > 0) std::this_thread::yield();
    });
    linear(cpu,
           {allocate_activations(arena, rows, kGroup, ActivationFormat::kInt8), &matrix,
            HostTensor::allocate(arena, rows, matrix.outputs)},
           {}, &check);
    EXPECT_EQ(left, 0);
  }
}

TEST(ManyThreads, AnEpilogueMeetsEachOutputOnceAndOnlyWhenItIsWritten) {
  Cpu cpu(supported_isas().back(), 7);
  Arena arena;
  for (const int grain : {6, 32, 80, 128}) {
    for (const int rows : {1, 100}) {
      const Matrix matrix = blank_matrix(cpu, arena, 5 * grain, kGroup);
      std::vector<float> out(rows * matrix.outputs, 9);
      const HostTensor tensor = view(out, rows);
      const OnPiece count(grain, [&](int first_row, int end_row, int first, int end) {
        EXPECT_EQ(first % grain, 0);
        for (int row = first_row; row < end_row; ++row) {
          for (int column = first; column < end; ++column) tensor.row(row)[column] += 1;
        }
      });
      linear(cpu,
             {allocate_activations(arena, rows, kGroup, ActivationFormat::kInt8), &matrix, tensor},
             {}, &count);
      EXPECT_EQ(out, std::vector<float>(out.size(), 1));
    }
  }
}

// The outputs are those of Llama-3.2-1B. Inputs are never split, so they can be few.
TEST(ManyThreads, EveryProductHasATaskForEach) {
  Cpu cpu(supported_isas().back(), kManyThreads);
  Arena arena;
  std::vector<int> tasks;
  for (const int rows : {1, 16, 128}) {
    const Activations x = allocate_activations(arena, rows, kGroup, ActivationFormat::kInt8);
    cpu.pool().trace(&tasks);
    for (const int outputs : {2048, 3072}) {
      const Matrix matrix = blank_matrix(cpu, arena, outputs, kGroup);
      linear(cpu, {x, &matrix, HostTensor::allocate(arena, rows, outputs)});
    }
    const Matrix gated = blank_matrix(cpu, arena, 2 * 8192, kGroup, kGatedStrip);
    gated_linear(cpu,
                 {x, &gated, allocate_activations(arena, rows, 8192, ActivationFormat::kInt8)});
  }
  EXPECT_EQ(tasks.size(), 9);
  EXPECT_GE(std::ranges::min(tasks), kManyThreads);
}

// Each row is a stream of its own, at its position.
int attention_tasks(const std::vector<int>& positions) {
  constexpr HeadShape kHeads{32, 8, 64};
  Cpu cpu(supported_isas().back(), kManyThreads);
  Arena arena;
  HostCache cache{{.type = CacheType::kF16, .shape = kHeads}};
  cache.data =
      address_of(arena.allocate<std::byte>(kHeads.cache_heads * cache.head_bytes()).data());
  const int rows = static_cast<int>(positions.size());
  // Each stream's page table starts at another entry.
  const std::vector<PageId> pages(std::ranges::max(positions) / kPageTokens + rows);
  std::vector<RowPlace> places(rows);
  for (int row = 0; row < rows; ++row) places[row] = {positions[row], &pages[row]};
  std::vector<int> tasks;
  cpu.pool().trace(&tasks);
  PagedAttention(cpu, arena, kHeads, rows)
      .run(HostTensor::allocate(arena, rows, kHeads.query_width()), places, {cache},
           allocate_activations(arena, rows, kHeads.query_width(), ActivationFormat::kInt8));
  EXPECT_EQ(tasks.size(), 1);
  return tasks.front();
}

TEST(ManyThreads, OneStreamsAttentionSplitsByHeadsAndSpans) {
  EXPECT_EQ(attention_tasks({10}), 32);
  EXPECT_EQ(attention_tasks({kSpanTokens}), kManyThreads);
  EXPECT_EQ(attention_tasks({4095}), 8 * 16);
  for (int spans = 2; spans <= 8; ++spans) {
    EXPECT_GE(attention_tasks({spans * kSpanTokens - 1}), kManyThreads) << spans;
  }
}

TEST(ManyThreads, ALongStreamAmongShortOnesIsStillSplit) {
  std::vector<int> positions(40, 10);
  positions.push_back(4095);
  EXPECT_EQ(attention_tasks(positions), 8 * (40 + 16));
}

}  // namespace
}  // namespace tandem
