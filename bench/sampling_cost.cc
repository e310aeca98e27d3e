// Times the draw of one token with top-p, on one core.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <random>

#include "backends/cpu/cpu.h"
#include "base/clock.h"
#include "sampling/sampler.h"

namespace tandem {
namespace {

constexpr int kVocabulary = 150'000;
constexpr int kRounds = 101;

// The smaller the logits' deviation, the more tokens are in the nucleus.
void report(Cpu& cpu, float deviation) {
  Arena arena;
  Sampler sampler(cpu.kernels(), arena, kVocabulary);
  const SamplingOptions options{.temperature = 0.8F, .top_p = 0.95F};
  const Penalties penalties(options, {}, 0);
  std::mt19937_64 random(1);
  std::normal_distribution<float> normal(0, deviation);
  std::vector<float> logits(kVocabulary);
  std::array<double, kRounds> seconds{};
  for (double& each : seconds) {
    std::ranges::generate(logits, [&] { return normal(random); });
    const double start = steady_seconds();
    cpu.pool().for_each(1, [&](int, int) { sampler.pick(logits, options, penalties, random()); });
    each = steady_seconds() - start;
  }
  std::ranges::sort(seconds);
  fmt::print("| {} | {:.3f} |\n", deviation, 1e3 * seconds[kRounds / 2]);
}

}  // namespace
}  // namespace tandem

int main() {
  tandem::Cpu cpu(tandem::supported_isas().back(), 1);
  fmt::print("| deviation of the logits | milliseconds |\n|---|---|\n");
  for (const float deviation : {0.5F, 1.0F, 2.0F, 4.0F}) tandem::report(cpu, deviation);
}
