// The indexer of sparse attention, against a plain sort.

#include <algorithm>
#include <numeric>

#include "backends/cpu/key_chooser.h"
#include "backends/cpu/latent.h"
#include "kernels/compare.h"
#include "support/draws.h"

namespace tandem {
namespace {

// The last `rows` tokens of one sequence choose. Small integers make every score exact, and many
// tie.
struct ChoiceProblem {
  IndexShape shape;
  CacheType type;
  int tokens;
  int rows;
  std::vector<float> keys, queries, weights;
};

std::vector<float> choose(Cpu& cpu, ChoiceProblem problem) {
  const IndexShape& shape = problem.shape;
  Arena arena;
  std::vector<PageId> pages(divide_up(problem.tokens, kPageTokens));
  std::iota(pages.rbegin(), pages.rend(), 0);
  HostCache cache{{.type = problem.type, .shape = shape.cached_heads()}};
  cache.page_stride = cache.head_bytes();
  const auto bytes = arena.allocate<std::byte>(pages.size() * cache.page_stride);
  std::ranges::fill(bytes, std::byte{0xff});  // NaN, in both types
  cache.data = address_of(bytes.data());
  std::vector<RowPlace> places(problem.tokens);
  for (int position = 0; RowPlace & place : places) place = {position++, pages.data()};
  store_latents(cpu, {.rank = shape.head_size}, view(problem.keys, problem.tokens), {}, {}, places,
                cache);

  std::vector<float> chosen(problem.rows * shape.budget.most_keys(), -1);
  KeyChooser(cpu, arena, shape, problem.rows)
      .run(view(problem.queries, problem.rows), view(problem.weights, problem.rows),
           std::span(places).last(problem.rows), cache, view(chosen, problem.rows));
  return chosen;
}

std::vector<float> sorted_choice(const ChoiceProblem& problem, int row) {
  const auto [heads, size, budget] = problem.shape;
  const int seen = problem.tokens - problem.rows + row + 1;
  std::vector<std::pair<double, int>> groups;
  for (int first = 0; first + budget.group <= seen; first += budget.group) {
    double score = 0;
    for (int head = 0; head < heads; ++head) {
      const float* query = &problem.queries[(row * heads + head) * size];
      const double dot = std::inner_product(query, query + size,
                                            &problem.keys[(first + budget.group - 1) * size], 0.0);
      score += problem.weights[row * heads + head] * std::max(dot, 0.0);
    }
    groups.emplace_back(-score, first);
  }
  std::vector<float> chosen;
  if (std::ssize(groups) * budget.group > budget.tokens) {
    std::ranges::sort(groups);
    for (int i = 0; i < budget.tokens; ++i) {
      const int token = groups[i / budget.group].second + i % budget.group;
      chosen.push_back(static_cast<float>(token));
    }
    for (int token = seen - seen % budget.group; token < seen; ++token)
      chosen.push_back(static_cast<float>(token));
    std::ranges::sort(chosen);
  }
  chosen.resize(budget.most_keys(), -1);
  return chosen;
}

TEST(KeyChoice, TakesTheBestGroupsAndTheEarlierOfTwoThatTie) {
  Draws draw(1);
  const auto small_integers = [&](int count) {
    std::vector<float> values(count);
    for (float& value : values) value = static_cast<float>(draw.between(-2, 2));
    return values;
  };
  for (int trial = 0; trial < 30; ++trial) {
    SCOPED_TRACE(trial);
    const int group = draw.one_of({1, 1, 3, 4});
    const IndexShape shape{draw.one_of({1, 4, 13}),
                           draw.one_of({3, 16, 40}),
                           {group * draw.one_of({1, 9, 300}), group}};
    const int rows = draw.one_of({1, 2, 9});
    const int tokens = shape.budget.tokens + draw.one_of({rows, 20, 300, 1500}) + (rows - 1) / 2;
    const ChoiceProblem problem{shape,
                                draw.one_of({CacheType::kF32, CacheType::kF16}),
                                tokens,
                                rows,
                                small_integers(tokens * shape.head_size),
                                small_integers(rows * shape.heads * shape.head_size),
                                small_integers(rows * shape.heads)};
    std::vector<float> chosen = on_every_isa([&](Cpu& cpu) { return choose(cpu, problem); });
    for (int row = 0; row < rows; ++row) {
      const std::span<float> own = view(chosen, rows).row(row);
      ASSERT_EQ(std::vector(own.begin(), own.end()), sorted_choice(problem, row)) << row;
    }
  }
}

}  // namespace
}  // namespace tandem
