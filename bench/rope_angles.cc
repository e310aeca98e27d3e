// Times RoPE in one step of a model, with the angles gathered once, and gathered in every layer.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "backends/cpu/rope.h"
#include "base/clock.h"
#include "cache/kv_store.h"

namespace tandem {
namespace {

// Llama-3.2-1B
constexpr HeadShape kHeads{32, 8, 64};
constexpr int kLayers = 16;
constexpr int kRounds = 41;

void report(Cpu& cpu, int rows) {
  Arena arena;
  std::vector<PageId> pages(divide_up(rows, kPageTokens));
  std::iota(pages.begin(), pages.end(), 0);
  const std::unique_ptr<Backend> backend = cpu.open();
  const KvStore cache(*backend, std::vector<CacheSpec>(kLayers, {kHeads}), CacheType::kF16,
                      std::vector<CacheGroup>{{static_cast<int>(pages.size())}});
  const std::array tables{RopeTable({.size = kHeads.head_size, .theta = 5e5})};
  const std::vector<int> table_of(rows);
  std::vector<RowPlace> places(rows);
  for (int row = 0; row < rows; ++row) places[row] = {row, pages.data()};
  const HostTensor projected = HostTensor::allocate(arena, rows, kHeads.projected_width());
  const HostTensor angles = HostTensor::allocate(arena, rows, kHeads.head_size);

  const auto microseconds = [&](bool once) {
    const double start = steady_seconds();
    for (int layer = 0; layer < kLayers; ++layer) {
      if (layer == 0 || !once) gather_angles(cpu, tables, table_of, places, angles);
      RotateAndStore(cpu, projected, std::nullopt, angles, places, {cache.layers()[layer].cache})
          .run(0, rows, 0, projected.columns);
    }
    return 1e6 * (steady_seconds() - start);
  };
  std::array<double, kRounds> once{};
  std::array<double, kRounds> each_layer{};
  for (int round = 0; round < kRounds; ++round) {
    once[round] = microseconds(true);
    each_layer[round] = microseconds(false);
  }
  std::ranges::sort(once);
  std::ranges::sort(each_layer);
  fmt::print("| {} | {:.0f} | {:.0f} | {:.2f}× |\n", rows, each_layer[kRounds / 2],
             once[kRounds / 2], each_layer[kRounds / 2] / once[kRounds / 2]);
}

}  // namespace
}  // namespace tandem

int main() {
  tandem::Cpu cpu(tandem::supported_isas().back(), 1);
  fmt::print("| rows | in every layer, µs | once, µs | ratio |\n|---|---|---|---|\n");
  for (const int rows : {1, 16, 512}) tandem::report(cpu, rows);
}
