// Every operation of the CUDA back end against the scalar specification. TANDEM_CUDA_LIBRARY says
// whether a GPU runs the kernels, or the emulation.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "backends/cuda/check/scenarios.h"
#include "backends/cuda/check/self_check.h"
#include "backends/cuda/tiles.h"
#include "base/sha256.h"
#include "support/draws.h"
#include "support/sanitized_share.h"
#include "support/tiny_models.h"

namespace tandem::cuda {
namespace {

class Operations : public testing::TestWithParam<Precision> {
 protected:
  // Both hashes go into the log, so that runs on different machines can be compared too.
  void TearDown() override {
    std::cout << fmt::format("  CPU {:02x}, {} {:02x}\n",
                             fmt::join(std::span(cpu_hash_).first(8), ""), gpu_.info().name,
                             fmt::join(std::span(gpu_hash_).first(8), ""));
  }

  void compare(const Scenario& scenario, const Tuning& tuning = {}) {
    SCOPED_TRACE(fmt::format("{}; tiles {} and {}", scenario.name, tuning.linear_tile.value_or(-1),
                             tuning.attention_tile.value_or(-1)));
    const auto seed = static_cast<std::uint32_t>(draw_.bits());
    const std::vector<std::byte> expected = run_scenario(scenario, *scalar_.open(), seed);
    const std::vector<std::byte> actual = run_scenario(scenario, *gpu_.open(tuning), seed);
    ASSERT_EQ(actual.size(), expected.size());
    ASSERT_FALSE(actual.empty());
    add_to(cpu_hash_, expected);
    add_to(gpu_hash_, actual);
    EXPECT_TRUE(actual == expected)
        << "first at byte " << std::ranges::mismatch(actual, expected).in1 - actual.begin()
        << " of " << actual.size();
  }

  bool emulated() const { return gpu_.info().name.starts_with("emulated"); }

  WeightFormat format_ = kWeightFormats[static_cast<int>(GetParam())];
  // Three precisions have an f16 cache, so one of them takes int8 here.
  Formats formats_{
      format_, GetParam() == Precision::kInt4 ? CacheType::kInt8 : Formats::of(GetParam()).cache};
  Draws draw_{GTEST_FLAG_GET(random_seed) * kPrecisions.size() + static_cast<int>(GetParam())};
  Cpu scalar_{Isa::kScalar, 2};
  Gpu gpu_{0, scalar_};

 private:
  static void add_to(Sha256& hash, std::span<const std::byte> bytes) {
    hash = sha256_of({{reinterpret_cast<const char*>(hash.data()), hash.size()},
                      {reinterpret_cast<const char*>(bytes.data()), bytes.size()}});
  }

  Sha256 cpu_hash_{};
  Sha256 gpu_hash_{};
};

TEST_P(Operations, PassTheCheckAtStartUp) { EXPECT_NO_THROW(check_kernels(gpu_, formats_)); }

TEST_P(Operations, PassTheCheckOfARank) { EXPECT_NO_THROW(check_rank_kernels(gpu_, formats_)); }

TEST_P(Operations, Rows) {
  for (const int columns : {1, 31, 64, 255, 256, 257, 600, 4096, 4100, 9000}) {
    compare(row_scenario(format_, draw_.between(1, 12), columns));
  }
}

// Processors may disagree on whether a result that rounds up to the least normal number is flushed.
TEST_P(Operations, AtTheEdgeOfUnderflow) {
  compare({"products and quotients near 2^-126", [](Trial& trial) {
             constexpr int kCount = 32;
             const auto around = [](float middle) {
               std::vector<float> values(kCount);
               for (int i = 0; i < kCount; ++i) {
                 values[i] = std::bit_cast<float>(std::bit_cast<int>(middle) + i - kCount / 2);
               }
               return values;
             };
             Backend& backend = trial.backend;
             const auto column = [&](float middle) {
               const Tensor x = backend.tensor(kCount, 1);
               const std::vector<float> values = around(middle);
               backend.write(x, std::as_bytes(std::span(values)));
               return x;
             };
             const std::vector<float> weights = around(0x1p-63F);
             const std::vector parts{StoredLinear{
                 {.rows = kCount, .columns = 1, .data = std::as_bytes(std::span(weights)).data()}}};
             const Matrix matrix = backend.pack({parts}, WeightFormat::kF32);
             const Activations x = backend.activations(kCount, 1, ActivationFormat::kF32);
             const Tensor out = backend.tensor(kCount, kCount);
             for (const float scale : {1.0F, 0x1.000002p-20F}) {
               backend.normalize(column(scale == 1 ? 0x1p-63F : 0x1p-43F), {}, x);
               backend.linear(x, matrix, Store{out, false, scale}, {});
               trial.note(out);
             }
             const Tensor halves = backend.tensor(kCount, 1);
             backend.add_silu(halves, column(0x1p-125F));
             trial.note(halves);
           }});
}

TEST_P(Operations, Gates) {
  for (const int size : {4, 18, 64, 300}) {
    compare(
        gate_scenario(format_, draw_.between(1, 5), draw_.between(1, size < 64 ? 11 : 3), size));
  }
  for (const Gating::Kind kind : {Gating::kGeluTanh, Gating::kClamped, Gating::kSoftCapped}) {
    const Gating gating{kind, 0.8F, 1.3F, 1.702F};
    compare(product_scenario({format_, 9, 70, 100, true, 4, gating}));
    compare(expert_scenario(
        {format_, {{5, 2}, 40, 70, activations_for(format_)}, 9, false, false, gating}));
  }
}

TEST_P(Operations, AttentionWithSinksAndPositionBiases) {
  for (const int reach : {1, 37, 300}) {
    AttentionCase sizes{formats_, {4, 2, draw_.one_of({20, 64})}, {{0, 3}, {250, 20}, {530, 1}}};
    if (reach == 37) sizes.window = reach;
    sizes.bias_reach = reach;
    compare(attention_scenario(sizes));
  }
}

TEST_P(Operations, SparseAttention) {
  for (const KeyBudget budget : {KeyBudget{1}, {43}, {260}, {32, 4}, {258, 3}}) {
    const bool latent = draw_.one_in(2);
    AttentionCase sizes{formats_,
                        latent ? HeadShape{3, 1, 52, false, 40} : HeadShape{4, 2, 24, true}};
    sizes.sequences = {{budget.tokens - 1, 7}, {0, 1}, {draw_.between(520, 600), 2}};
    sizes.rope_size = 12;
    sizes.index = {draw_.one_of({2, 7}), draw_.one_of({5, 32}), budget};
    compare(attention_scenario(sizes));
  }
}

TEST_P(Operations, MambaAndConvolutions) {
  for (const int size : {12, 32, 70}) {
    compare(delta_scenario(format_, {2, 4, size / 2, size, 4, RecurrentRule::kMamba},
                           draw_.between(1, 12)));
    compare(convolution_scenario(5 * size, draw_.one_of({1, 4, 10}), size == 32 ? 0 : 5,
                                 draw_.between(1, 12)));
  }
}

TEST_P(Operations, Logits) {
  for (const int vocab_size : {1, 33, 1025, 20011}) compare(logit_scenario(9, vocab_size));
}

TEST_P(Operations, ProductsInEveryTile) {
  for (int index = 0; index < std::ssize(kLinearTiles); ++index) {
    const LinearTile& tile = kLinearTiles[index];
    if (!tile.takes(format_)) continue;
    const int stage = tile.groups(format_) * kGroup;
    // Whole tiles and a ragged one, through a ring that goes round.
    compare(product_scenario({format_, tile.rows() + draw_.between(1, 9),
                              tile.outputs() + draw_.between(1, 40),
                              3 * stage + draw_.between(1, stage), draw_.one_in(2)}),
            {.linear_tile = index, .ring_bytes = 0});
    compare(product_scenario({format_, draw_.between(1, tile.rows() + 9), draw_.between(1, 100),
                              draw_.between(1, 200), draw_.one_in(2), draw_.one_of({4, 32, 40})}),
            {.linear_tile = index});
  }
}

TEST_P(Operations, ProductsInEveryStoredFormat) {
  if (GetParam() != Precision::kInt8) GTEST_SKIP() << "their inputs are in int8";
  const auto any_format = [&] {
    return static_cast<WeightFormat>(draw_.between(kRoundedFormats, kPackedFormats - 1));
  };
  for (int index = kRoundedFormats; index < kPackedFormats; ++index) {
    const auto format = static_cast<WeightFormat>(index);
    for (int tile = 0; tile < std::ssize(kLinearTiles); ++tile) {
      if (!kLinearTiles[tile].takes(format)) continue;
      const int stage = kLinearTiles[tile].groups(format) * kGroup;
      compare(product_scenario({format, draw_.between(1, 12), draw_.between(1, 70),
                                2 * stage + draw_.between(1, stage), draw_.one_in(2)}),
              {.linear_tile = tile, .ring_bytes = 0});
    }
    compare(band_scenario({format, any_format(), any_format()}, draw_.between(1, 20),
                          draw_.between(1, 300)));
    compare(expert_scenario({format, {{4, 2}, 64, 40, ActivationFormat::kInt8}, 3}));
    if (!emulated()) compare(product_scenario({format, 140, 1024, 2304}));
  }
}

TEST_P(Operations, AttentionAtEveryKindOfHeadSize) {
  for (const int size : {2, 6, 20, 32, 64, 72, 80, 96, 128, 160, 256, 1024}) {
    const int cache_heads = size > 128 ? 1 : draw_.between(1, 3);
    const int sharing = size > 128 ? 2 : draw_.one_of({1, 2, 3, 4, 7, 8});
    AttentionCase sizes{formats_, {cache_heads * sharing, cache_heads, size, draw_.one_in(3)}};
    sizes.sequences = {{draw_.between(0, 600), 1},
                       {0, 1},
                       {draw_.between(250, 256), draw_.between(2, 7)},
                       {draw_.one_of({0, 240, 500}), draw_.between(16, 22)}};
    if (draw_.one_in(2)) sizes.window = draw_.one_of({1, 5, 100, 300});
    sizes.rope_size = draw_.one_of({0, size, size / 4 * 2});
    sizes.head_norms = draw_.one_in(2);
    compare(attention_scenario(sizes));
    if (size < 256) compare(attention_scenario(sizes), {.attention_tile = draw_.between(0, 2)});
  }
}

TEST_P(Operations, AttentionOverManySpans) {
  compare(attention_scenario({formats_, {4, 1, 32}, {{2900, 1}, {3, 1}, {2555, 9}}, {}, 32}));
}

TEST_P(Operations, LatentAttention) {
  compare(attention_scenario({formats_, {16, 1, 576, false, 512}, {{300, 1}, {2, 3}}, {}, 64}));
  compare(attention_scenario({formats_, {3, 1, 30, false, 20}, {{600, 1}, {245, 20}}, {}, 10}));
}

TEST_P(Operations, Experts) {
  const Routing routings[] = {{4, 2},
                              {70, 6, false, 1, 1, 1, false},
                              {16, 4, true, 4, 2, 2, true, 2.5F},
                              {12, 3, false, 3, 2, 1, false, 1.5F},
                              {3, 3}};
  for (const Routing& routing : routings) {
    for (const int rows : {1, draw_.between(2, 70)}) {
      const ExpertShape shape{routing, draw_.one_of({40, 64}), draw_.one_of({24, 70}),
                              activations_for(format_)};
      compare(expert_scenario({format_, shape, rows, routing.sigmoid, draw_.one_in(2)}));
    }
  }
}

TEST_P(Operations, SharesOfMatrices) {
  compare(share_scenario({format_, 1, 40, 33, kPanel}));
  compare(share_scenario({format_, draw_.between(9, 20), 100, 300, 2 * kPanel}));
  if (GetParam() == Precision::kInt8) {
    const auto stored =
        static_cast<WeightFormat>(draw_.between(kRoundedFormats, kPackedFormats - 1));
    compare(share_scenario({stored, 3, 96, 128, kPanel}));
  }
}

TEST_P(Operations, ShardedAttention) {
  const auto sharded = [&](AttentionCase sizes) {
    sizes.sharded = true;
    compare(attention_scenario(sizes));
  };
  sharded({formats_, {6, 2, 20, true}, {{0, 1}, {253, 6}, {draw_.between(1030, 1100), 3}}, {}, 20});
  sharded({formats_, {4, 1, 32}, {{500, 20}}, {}, 0, false, 1});
  sharded({formats_, {3, 1, 52, false, 40}, {{300, 4}}, {}, 12});
}

TEST_P(Operations, DeltaRule) {
  for (const DeltaShape& shape : {DeltaShape{1, 1, 5, 7, 1}, DeltaShape{2, 4, 16, 40, 4},
                                  DeltaShape{1, 2, 128, 128, 4}, DeltaShape{3, 36, 12, 32, 7}}) {
    compare(delta_scenario(format_, shape, draw_.one_of({1, 3, 19})));
  }
}

// Only these fill a GPU, so that its blocks race.
TEST_P(Operations, InTheSizesOfRealModels) {
  if (emulated()) GTEST_SKIP() << "`make gpu-check` runs this";
  for (const int rows : {1, 24, 140}) compare(product_scenario({format_, rows, 2048, 2304}));
  compare(attention_scenario(
      {formats_, {32, 8, 128}, {{8000, 1}, {100, 1}, {2000, 4}, {700, 100}}, {}, 128}));
  compare(expert_scenario({format_, {{32, 8}, 512, 256, activations_for(format_)}, 100}));
  compare(logit_scenario(16, 128256));
}

INSTANTIATE_TEST_SUITE_P(Precisions, Operations, testing::ValuesIn(share_of(kPrecisions, 2)),
                         [](const auto& each) { return std::string(precision_name(each.param)); });

}  // namespace
}  // namespace tandem::cuda
