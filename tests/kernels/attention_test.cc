#include "backends/cpu/attention.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "backends/cpu/rope.h"
#include "kernels/compare.h"
#include "ops/scalar/float_bits.h"
#include "support/draws.h"

namespace tandem {
namespace {

// One sequence, whose last `rows` rows attend.
struct Problem {
  HeadShape shape;
  CacheType type;
  std::optional<int> window;
  int tokens;
  int rows;
  std::vector<float> projected;
};

std::vector<float> attend(Cpu& cpu, Problem problem) {
  const auto& [shape, type, window, tokens, rows, values] = problem;
  Arena arena;
  std::vector<PageId> pages(divide_up(tokens, kPageTokens));
  std::iota(pages.rbegin(), pages.rend(), 0);
  HostCache cache{{.type = type, .shape = shape}};
  cache.page_stride = shape.cache_heads * cache.head_bytes();
  const auto bytes = arena.allocate<std::byte>(pages.size() * cache.page_stride);
  std::ranges::fill(bytes, std::byte{0xff});  // NaN, in every type
  cache.data = address_of(bytes.data());

  // Only the tokens that some row sees are stored, unrotated.
  const int first = window ? std::max(0, tokens - rows + 1 - *window) : 0;
  std::vector<RowPlace> places;
  for (int position = first; position < tokens; ++position)
    places.push_back({position, pages.data()});
  std::vector<float> no_turn(shape.head_size);
  std::fill_n(no_turn.begin(), shape.head_size / 2, 1.0F);
  const HostTensor projected = view(problem.projected, tokens);
  const HostTensor seen = projected.slice_rows(first, tokens - first);
  run_on(cpu, seen,
         RotateAndStore(cpu, seen, std::nullopt, {no_turn.data(), tokens, shape.head_size, 0},
                        places, cache));

  const Activations out =
      allocate_activations(arena, rows, shape.output_width(), ActivationFormat::kF32);
  PagedAttention(cpu, arena, shape, rows)
      .run(projected.slice_rows(tokens - rows, rows).slice_columns(0, shape.query_width()),
           std::span(places).last(rows),
           {cache, 1 / std::sqrt(static_cast<float>(shape.head_size)), window}, out);
  return floats_of(out);
}

std::vector<double> reference(const Problem& problem, int position, int head) {
  const HeadShape& shape = problem.shape;
  const int size = shape.head_size;
  const int shared = head / (shape.query_heads / shape.cache_heads) * size;
  const float* query =
      &problem.projected[position * shape.projected_width() + head * shape.query_stride()];
  std::vector<double> out(size);
  double total = 0;
  for (int token = 0; token <= position; ++token) {
    if (problem.window && position - token >= *problem.window) continue;
    const float* key =
        &problem.projected[token * shape.projected_width() + shape.query_width() + shared];
    const double weight =
        std::exp(std::inner_product(query, query + size, key, 0.0) / std::sqrt(size));
    total += weight;
    for (int i = 0; i < size; ++i) out[i] += weight * key[shape.cache_width() + i];
  }
  for (double& value : out) value /= total;
  for (int i = 0; shape.gated && i < size; ++i) out[i] /= 1 + std::exp(-query[size + i]);
  return out;
}

TEST(Attention, MatchesDoublesAndIgnoresStaleBytes) {
  Draws draw(1);
  for (int trial = 0; trial < 40; ++trial) {
    SCOPED_TRACE(trial);
    Problem problem;
    const int cache_heads = draw.between(1, 2);
    problem.shape = {cache_heads * draw.one_of({1, 2, 3, 7, 13}), cache_heads,
                     draw.one_of({2, 16, 24, 40, 64, 100})};
    problem.type = draw.one_of({CacheType::kF32, CacheType::kF16});
    if (draw.one_in(2)) problem.window = draw.one_of({1, 5, 40, 300});
    problem.tokens = draw.one_of({1, 16, 17, 256, 257, 270, 520, draw.between(1, 800)});
    problem.rows = std::min(problem.tokens, draw.one_of({1, 2, 20, 60}));
    problem.projected = draw.normals(problem.tokens * problem.shape.projected_width());

    const auto out = on_every_isa([&](Cpu& cpu) { return attend(cpu, problem); });
    for (const int row : {0, problem.rows - 1}) {
      auto actual = out.begin() + row * problem.shape.query_width();
      for (int head = 0; head < problem.shape.query_heads; ++head) {
        for (const double value : reference(problem, problem.tokens - problem.rows + row, head)) {
          ASSERT_NEAR(*actual++, value, problem.type == CacheType::kF32 ? 5e-6 : 3e-3);
        }
      }
    }

    problem.rows = 1;
    Cpu cpu(supported_isas().back(), 2);
    EXPECT_EQ(bits(attend(cpu, problem)), bits(std::span(out).last(problem.shape.query_width())));
  }
}

Problem draw_int8_problem(Draws& draw) {
  const int cache_heads = draw.between(1, 2);
  Problem problem{{cache_heads * draw.one_of({1, 2, 3, 7}), cache_heads,
                   draw.one_of({16, 40, 64, 96, 128, 256})},
                  CacheType::kInt8};
  if (draw.one_in(2)) problem.window = draw.one_of({1, 5, 70, 300});
  problem.tokens = draw.one_of({1, 17, 64, 256, 257, 530, draw.between(1, 600)});
  problem.rows = std::min(problem.tokens, draw.one_of({1, 2, 9}));
  problem.projected = draw.normals(problem.tokens * problem.shape.projected_width());
  return problem;
}

// Of the last row's outputs, against their size.
double relative_error(const Problem& problem, std::span<const float> out) {
  auto actual = out.end() - problem.shape.output_width();
  double errors = 0;
  double squares = 0;
  for (int head = 0; head < problem.shape.query_heads; ++head) {
    for (const double value : reference(problem, problem.tokens - 1, head)) {
      errors += std::pow(*actual++ - value, 2);
      squares += value * value;
    }
  }
  return std::sqrt(errors / squares);
}

// Queries, keys, values and weights each err by about 0.7%.
TEST(Attention, InInt8IsNearDoublesAndIgnoresStaleBytes) {
  Draws draw(4);
  for (int trial = 0; trial < 24; ++trial) {
    SCOPED_TRACE(trial);
    Problem problem = draw_int8_problem(draw);
    const auto out = on_every_isa([&](Cpu& cpu) { return attend(cpu, problem); });
    EXPECT_LT(relative_error(problem, out), 0.025);

    problem.rows = 1;
    Cpu cpu(supported_isas().back(), 2);
    EXPECT_EQ(bits(attend(cpu, problem)), bits(std::span(out).last(problem.shape.query_width())));
  }
}

// These reach the bounds of 16-bit sums. A lone dimension becomes equal levels, a few become a few
// large ones, keys lie along their queries or against them, and all values are the largest level.
TEST(Attention, InInt8HasTheSameBitsAtTheBoundsOfNarrowSums) {
  Draws draw(5);
  for (const int width : {1, 2, 4, 8, 16, 32, 64}) {
    for (const int stride : {1, 64 / width}) {
      Problem problem{{1, 1, 64}, CacheType::kInt8, std::nullopt, 130, 3};
      const float spread = draw.one_of({0.01F, 1.F});
      for (int token = 0; token < problem.tokens; ++token) {
        for (const float sign : {token % 2 == 0 ? 1.F : -1.F, draw.one_of({1.F, -1.F})}) {
          for (int i = 0; i < 64; ++i)
            problem.projected.push_back(i % stride == 0 && i / stride < width ? sign * spread : 0);
        }
        for (int i = 0; i < 64; ++i) problem.projected.push_back(i % 2 == 0 ? 3 : -3);
      }
      const auto out = on_every_isa([&](Cpu& cpu) { return attend(cpu, problem); });
      EXPECT_LT(relative_error(problem, out), 0.025) << width;
    }
  }
}

TEST(Attention, InInt8StaysFiniteWhateverItIsGiven) {
  Draws draw(6);
  for (const float odd : {0.F, 1e-38F, 1e-20F, 3e38F, -kInfinity, std::nanf("")}) {
    Problem problem = draw_int8_problem(draw);
    const int spacing = draw.one_of({1, 50});
    for (float& value : problem.projected) value = draw.one_in(spacing) ? odd : value;
    for (const float value : on_every_isa([&](Cpu& cpu) { return attend(cpu, problem); }))
      ASSERT_TRUE(std::isfinite(value)) << odd;
  }
}

// Heads of whole groups are finished one by one, and others together. No tiny model has the former.
TEST(Attention, GatedHeadsMatchDoublesHoweverTheyAreDealtOut) {
  Draws draw(3);
  for (const int size : {24, 32, 64}) {
    for (const int rows : {1, 20}) {
      Problem problem{{6, 2, size, true}, CacheType::kF32, std::nullopt, 520, rows};
      problem.projected = draw.normals(problem.tokens * problem.shape.projected_width());
      const auto out = on_every_isa([&](Cpu& cpu) { return attend(cpu, problem); });
      Cpu many(supported_isas().back(), 16);
      EXPECT_EQ(bits(attend(many, problem)), bits(out));

      auto actual = out.end() - problem.shape.output_width();
      for (int head = 0; head < problem.shape.query_heads; ++head) {
        for (const double value : reference(problem, problem.tokens - 1, head)) {
          ASSERT_NEAR(*actual++, value, 5e-6) << size;
        }
      }
    }
  }
}

TEST(Attention, OverLatentsMatchesDoubles) {
  Draws draw(2);
  for (int trial = 0; trial < 12; ++trial) {
    SCOPED_TRACE(trial);
    const int rank = draw.one_of({1, 24, 64});
    const HeadShape shape{draw.one_of({1, 5, 16}), 1, rank + draw.one_of({2, 16}), false, rank};
    const CacheType type = draw.one_of({CacheType::kF32, CacheType::kF16});
    const int tokens = draw.one_of({1, 17, 300});
    const std::vector<float> latents = draw.normals(tokens * shape.head_size);
    const std::vector<float> queries = draw.normals(shape.query_width());

    const auto out = on_every_isa([&](Cpu& cpu) {
      Arena arena;
      std::vector<PageId> pages(divide_up(tokens, kPageTokens));
      std::iota(pages.rbegin(), pages.rend(), 0);
      HostCache cache{{.type = type, .shape = shape}};
      cache.page_stride = cache.head_bytes();
      const auto bytes = arena.allocate<std::byte>(pages.size() * cache.page_stride);
      std::ranges::fill(bytes, std::byte{0xff});
      cache.data = address_of(bytes.data());
      for (int i = 0; i < tokens; ++i) {
        cache.store_value(cpu.kernels(), {i, pages.data()}, 0, &latents[i * shape.head_size]);
      }
      std::vector<float> row = queries;
      const RowPlace place{tokens - 1, pages.data()};
      const Activations heads = allocate_activations(
          arena, 1, shape.query_heads * round_up(rank, kGroup), ActivationFormat::kF32);
      PagedAttention(cpu, arena, shape, 1).run(view(row, 1), {&place, 1}, {cache, 0.2F}, heads);
      return floats_of(heads);
    });

    for (int head = 0; head < shape.query_heads; ++head) {
      std::vector<double> mix(rank);
      double total = 0;
      for (auto key = latents.begin(); key != latents.end(); key += shape.head_size) {
        const double weight =
            std::exp(0.2 * std::inner_product(key, key + shape.head_size,
                                              &queries[head * shape.head_size], 0.0));
        total += weight;
        for (int i = 0; i < rank; ++i) mix[i] += weight * key[i];
      }
      for (int i = 0; i < rank; ++i) {
        ASSERT_NEAR(out[head * round_up(rank, kGroup) + i], mix[i] / total,
                    type == CacheType::kF32 ? 5e-6 : 3e-3);
      }
    }
  }
}

}  // namespace
}  // namespace tandem
