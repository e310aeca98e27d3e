#include "backends/cuda/check/self_check.h"

#include "backends/cuda/check/scenarios.h"
#include "backends/cuda/tiles.h"
#include "base/error.h"

namespace tandem::cuda {
namespace {

class Comparison {
 public:
  explicit Comparison(Gpu& gpu) : gpu_(gpu) {}

  void operator()(const Scenario& scenario, const std::vector<Tuning>& tunings = {{}}) {
    constexpr std::uint32_t kSeed = 1;
    const std::vector<std::byte> expected = run_scenario(scenario, *specification_, kSeed);
    for (const Tuning& tuning : tunings) {
      if (run_scenario(scenario, *gpu_.open(tuning), kSeed) == expected) continue;
      fail("the {} does not give the CPU's bits in {}. Please report it, with the driver's version",
           gpu_.info().name, scenario.name);
    }
  }

 private:
  Gpu& gpu_;
  Cpu scalar_{Isa::kScalar, 1};
  std::unique_ptr<Backend> specification_ = scalar_.open();
};

}  // namespace

void check_kernels(Gpu& gpu, Formats formats, std::set<WeightFormat> used) {
  Comparison check(gpu);
  // Routers are in f32, heads in int8 at least, and drafters' heads may be in int4.
  formats.weights = format_for_floats(formats.weights);
  const WeightFormat weights = formats.weights;
  used.insert({weights, at_least_int8(weights), WeightFormat::kF32});
  if (weights != WeightFormat::kF32) used.insert(WeightFormat::kInt4);
  for (const WeightFormat format : used) {
    std::vector<Tuning> tunings;
    for (int tile = 0; tile < std::ssize(kLinearTiles); ++tile) {
      // The smallest ring goes round even with these few inputs.
      if (kLinearTiles[tile].takes(format))
        tunings.push_back({.linear_tile = tile, .ring_bytes = 0});
    }
    check(product_scenario({format, 11, 70, 1100, true, format == weights ? 4 : 0}), tunings);
    if (!is_rounded(format)) check(band_scenario({format, WeightFormat::kInt8, format}, 2, 64));
  }

  std::vector<Tuning> tunings(kAttentionTiles.size());
  for (int tile = 0; tile < std::ssize(tunings); ++tile) tunings[tile].attention_tile = tile;
  check(attention_scenario({formats, {4, 2, 64}, {{260, 1}, {3, 17}}, 200, 32, true}), tunings);
  check(attention_scenario({formats, {2, 1, 48, false, 32}, {{260, 2}}, {}, 16}), tunings);
  check(attention_scenario({formats, {2, 1, 32}, {{40, 2}}, {}, 0, false, 9}));
  check(attention_scenario({formats, {2, 1, 32}, {{70, 2}}, {}, 0, false, 0, {{2, 16, {16, 4}}}}));
  for (const Gating::Kind kind : {Gating::kGeluTanh, Gating::kClamped, Gating::kSoftCapped}) {
    check(expert_scenario(
        {weights, {{2, 1}, 32, 32, activations_for(weights)}, 2, false, false, {{kind, 1, 2, 3}}}));
  }
  check(expert_scenario(
      {weights, {{8, 2, true, 4, 2, 2}, 64, 32, activations_for(weights)}, 5, true, true}));
  check(delta_scenario(weights, {1, 2, 32, 32, 4}, 3));
  check(delta_scenario(weights, {1, 2, 16, 32, 4, RecurrentRule::kMamba}, 2));
  check(convolution_scenario(40, 3, 2, 2));
  check(gate_scenario(weights, 2, 3, 20));
  check(row_scenario(weights, 3, 300));
  check(logit_scenario(4, 1500));
  check(repeated_scenario(weights));
}

void check_rank_kernels(Gpu& gpu, Formats formats) {
  formats.weights = format_for_floats(formats.weights);
  Comparison check(gpu);
  check(share_scenario({formats.weights, 2, 64, 70, kPanel}));
  check(attention_scenario(
      {.formats = formats, .heads = {2, 1, 32}, .sequences = {{256, 3}}, .sharded = true}));
}

}  // namespace tandem::cuda
