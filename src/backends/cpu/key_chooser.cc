#include "backends/cpu/key_chooser.h"

#include <algorithm>
#include <array>
#include <bit>

#include "ops/kernel_table.h"
#include "ops/scalar/key_rank.h"

namespace tandem {
namespace {

// With fewer rows than this for each thread, a row's keys are cut into pieces.
constexpr int kPiecesPerThread = 2;

}  // namespace

struct KeyChooser::Call {
  const HostTensor& queries;
  const HostTensor& weights;
  std::span<const RowPlace> places;
  const HostCache& keys;
  const HostTensor& chosen;
};

void KeyChooser::Shortlist::offer(std::uint64_t rank) {
  if (rank < least_) return;
  room_[size_++] = rank;
  if (size_ == std::ssize(room_)) best();
}

std::span<std::uint64_t> KeyChooser::Shortlist::best() {
  if (size_ > wanted_) {
    std::ranges::nth_element(room_.first(size_), room_.begin() + wanted_ - 1, std::greater());
    least_ = room_[wanted_ - 1];
    size_ = wanted_;
  }
  return room_.first(size_);
}

KeyChooser::KeyChooser(Cpu& cpu, Arena& arena, const IndexShape& shape, int max_rows)
    : cpu_(cpu),
      shape_(shape),
      wanted_(shape.budget.tokens / shape.budget.group),
      ones_(shape.heads, 1),
      lists_(2 * kPiecesPerThread * cpu.threads()),
      ranks_(arena.allocate<std::uint64_t>(lists_.size() * 2 * wanted_)),
      queries_(arena.allocate<SpanQuery>(cpu.threads() * shape.heads)),
      // A span in the form of keys, and a page on its way there.
      key_bytes_((kSpanPages + 1) * PagedCache{.shape = shape.cached_heads()}.value_bytes()),
      keys_(arena.allocate<std::byte>(cpu.threads() * key_bytes_)) {
  rows_.reserve(max_rows);
}

// No two ranks are equal, so the best are the same however the keys are cut.
void KeyChooser::run(const HostTensor& queries, const HostTensor& weights,
                     std::span<const RowPlace> places, const HostCache& keys,
                     const HostTensor& chosen) {
  rows_.clear();
  for (int row = 0; row < queries.rows; ++row) {
    if (shape_.budget.leaves_some_out(places[row].position)) rows_.push_back(row);
  }
  if (rows_.empty()) return;
  cpu_.counters().sparse_rows += rows_.size();
  const Call call{queries, weights, places, keys, chosen};
  const int rows = static_cast<int>(rows_.size());
  const int pieces = cpu_.threads() == 1 ? 1 : divide_up(kPiecesPerThread * cpu_.threads(), rows);
  cpu_.pool().for_each(rows * pieces, [&](int task, int thread) {
    const int index = pieces == 1 ? thread : task;
    Shortlist list(ranks_.subspan(index * 2 * wanted_, 2 * wanted_), wanted_);
    score(call, rows_[task / pieces], task % pieces, pieces, list, thread);
    if (pieces == 1) return write(call, rows_[task], list);
    list.best();
    lists_[index] = list;
  });
  if (pieces == 1) return;
  cpu_.pool().for_each(rows, [&](int task, int /*thread*/) {
    Shortlist& list = lists_[task * pieces];
    for (int piece = 1; piece < pieces; ++piece) {
      for (const std::uint64_t rank : lists_[task * pieces + piece].best()) list.offer(rank);
    }
    write(call, rows_[task], list);
  });
}

void KeyChooser::score(const Call& call, int row, int piece, int pieces, Shortlist& list,
                       int thread) {
  const auto [position, pages] = call.places[row];
  const int group = shape_.budget.group;
  const int groups = shape_.budget.whole_groups(position);
  const int spans = divide_up(groups, kSpanTokens);
  const std::span<SpanQuery> queries = queries_.subspan(thread * shape_.heads, shape_.heads);
  const float* weights = call.weights.columns > 0 ? call.weights.row(row).data() : ones_.data();
  std::byte* room = &keys_[thread * key_bytes_];
  std::byte* gathered = room + kSpanPages * call.keys.value_bytes();

  for (int span = spans * piece / pieces; span < spans * (piece + 1) / pieces; ++span) {
    const int start = span * kSpanTokens;
    const int count = std::min(kSpanTokens, groups - start);
    std::array<const std::byte*, kSpanPages> keys{};
    std::array<const std::byte*, kSpanPages> upcoming{};
    for (int page = 0; page * kPageTokens < count; ++page) {
      const int first = start + page * kPageTokens;
      if (group > 1) {
        std::array<int, kPageTokens> last_tokens;
        const int size = std::min(kPageTokens, groups - first);
        for (int i = 0; i < size; ++i) last_tokens[i] = (first + i + 1) * group - 1;
        call.keys.gather_head(pages, std::span(last_tokens).first(size), 0, gathered);
      }
      std::byte* turned = room + page * call.keys.value_bytes();
      const auto page_of = [&](int token) {
        return call.keys.head(pages[std::min(token, position) / kPageTokens], 0);
      };
      call.keys.latents_as_keys(group > 1 ? gathered : page_of(first), turned);
      keys[page] = turned;
      upcoming[page] = group > 1 ? turned : page_of(first + kSpanTokens);
    }
    for (int head = 0; head < shape_.heads; ++head)
      queries[head] = {&call.queries.row(row)[head * shape_.head_size], 0, count};
    alignas(kCacheLine) float scores[kSpanTokens];
    cpu_.kernels().score_index[static_cast<int>(call.keys.type)](
        {queries.data(), shape_.heads, keys.data(), nullptr, shape_.head_size, 0, 1,
         upcoming.data()},
        weights, scores);
    for (int i = 0; i < count; ++i)
      list.offer(rank_of_group(std::bit_cast<std::uint32_t>(scores[i]), start + i));
  }
}

void KeyChooser::write(const Call& call, int row, Shortlist& list) const {
  const std::span<std::uint64_t> best = list.best();
  std::ranges::sort(best, {}, group_of_rank);
  const int position = call.places[row].position;
  const int group = shape_.budget.group;
  auto out = call.chosen.row(row).begin();
  for (const std::uint64_t rank : best) {
    for (int i = 0; i < group; ++i) *out++ = static_cast<float>(group_of_rank(rank) * group + i);
  }
  for (int token = shape_.budget.whole_groups(position) * group; token <= position; ++token)
    *out++ = static_cast<float>(token);
}

}  // namespace tandem
