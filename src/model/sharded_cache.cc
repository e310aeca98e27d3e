#include "model/sharded_cache.h"

#include <algorithm>
#include <numeric>

namespace tandem {
namespace {

// A draft's rows send their queries whatever that takes, so that the members share their work.
constexpr int kDraftRows = 8;

}  // namespace

ShardedCache::ShardedCache(Workspace& space, const KvStore& caches, const CacheGroup& group,
                           const RowDeal& deal)
    : backend_(space.backend()),
      group_(group),
      deal_(deal),
      collectives_(deal.group().peers, members(), member()),
      attending_(members()),
      askers_(members()),
      fetched_(members()),
      is_fetched_(group.pages) {
  TANDEM_ASSERT(deal.group().size == members());
  int width = 0;
  for (const KvStore::Layer& layer : caches.layers())
    width = std::max(width, layer.cache.shape.query_width());
  gathered_queries_ = space.tensor("gathered queries", width);
  batch_ = space.tensor("queries of partials", width);
}

void ShardedCache::begin(const Step& step, std::span<const RowPlace> places) {
  step_ = &step;
  places_ = places;
  shard_tables_.clear();
  table_starts_.clear();
  for (const Step::Sequence& sequence : step.sequences) {
    table_starts_.push_back(shard_tables_.size());
    for (const PageId id : sequence.pages.front()) shard_tables_.push_back(group_.within_shard(id));
  }
  list_attending_rows(false);
}

void ShardedCache::list_attending_rows(bool only_read) {
  const auto attends = [&](int row) { return !only_read || step_->rows[row].read; };
  for (int each = 0; std::vector<int> & rows : attending_) {
    rows.clear();
    std::ranges::copy_if(deal_.rows_of(each++), std::back_inserter(rows), attends);
  }
  row_counts_.assign(step_->sequences.size(), 0);
  last_rows_.resize(step_->sequences.size());
  for (int row = 0; row < std::ssize(step_->rows); ++row) {
    row_counts_[step_->rows[row].sequence] += attends(row) ? 1 : 0;
    last_rows_[step_->rows[row].sequence] = row;
  }
}

void ShardedCache::store(const KvStore::Layer& cache, std::span<const PageCopy> forks) {
  const std::size_t bytes = cache.cache.token_bytes();
  const auto list = [&](int from, int to, bool within_shard) {
    batch_places_.clear();
    // Where a step is not dealt out, each member has computed all that it keeps.
    if (!deal_.dealt() && from != to) return std::size_t{0};
    for (const int row : deal_.rows_of(from)) {
      if (shard_of_row(row) != to) continue;
      batch_places_.push_back(
          {places_[row].position, within_shard ? shard_table(row) : places_[row].pages});
    }
    return batch_places_.size() * bytes;
  };
  for (int other = 0; other < members(); ++other) {
    collectives_.expect(other, list(other, member(), true));
    const std::span<std::byte> out = collectives_.address(other, list(member(), other, false));
    if (!out.empty()) backend_.export_tokens(batch_places_, cache.cache, out);
  }
  if (deal_.dealt()) collectives_.all_to_all();
  for (int other = 0; other < members(); ++other) {
    if (list(other, member(), true) > 0)
      backend_.import_tokens(batch_places_, *cache.shard, collectives_.part(other));
  }

  forks_.clear();
  for (const auto& [from, to, tokens] : forks) {
    if (group_.shard_of(from) == member())
      forks_.push_back({group_.within_shard(from), group_.within_shard(to), tokens});
  }
  backend_.copy_pages(forks_, *cache.shard);
}

void ShardedCache::attend(const KvStore::Layer& cache, const Tensor& queries,
                          std::span<const RowPlace> own, const AttentionLayer& layer,
                          Scratch scratch, const Activations& out) {
  const bool any_ask = choose_ways(cache.cache);
  fetch_pages(cache);
  if (!any_ask) return backend_.attention(queries, own, layer, scratch, out);
  const Call call{cache, queries, layer, scratch};
  exchange_partials(call);
  if (queries.rows == 0) return;
  list_partials(call, own);
  backend_.finish_attention(queries, partials_, partial_counts_, layer, scratch, out);
}

bool ShardedCache::choose_ways(const PagedCache& cache) {
  const std::size_t partial_bytes = sizeof(float) * cache.shape.partial_width();
  // Partials go to all members in a step that is not dealt out, and keys always do.
  const int most_asking =
      std::max(kDraftRows, static_cast<int>(kSpanTokens * cache.token_bytes() / partial_bytes / 2));
  asks_.clear();
  for (std::int64_t room = deal_.group().most_partial_bytes; const int rows : row_counts_) {
    const int spans = rows > 0 ? places_[last_rows_[asks_.size()]].position / kSpanTokens + 1 : 0;
    const std::int64_t bytes = static_cast<std::int64_t>(partial_bytes) * rows * spans;
    asks_.push_back(rows <= most_asking && bytes <= room);
    if (asks_.back()) room -= bytes;
  }
  bool any_ask = false;
  for (int each = 0; auto& [rows, indices] : askers_) {
    rows.clear();
    indices.clear();
    for (int index = 0; const int row : attending_[each]) {
      if (asks_[step_->rows[row].sequence]) {
        rows.push_back(row);
        indices.push_back(index);
      }
      ++index;
    }
    any_ask |= !rows.empty();
    ++each;
  }

  for (std::vector<PageId>& pages : fetched_) {
    for (const PageId id : pages) is_fetched_[id] = false;
    pages.clear();
  }
  for (std::size_t sequence = 0; sequence < row_counts_.size(); ++sequence) {
    if (asks_[sequence]) continue;
    const auto [position, table] = places_[last_rows_[sequence]];
    for (const PageId id : std::span(table, position / kPageTokens + 1)) {
      if (!is_fetched_[id]) fetched_[group_.shard_of(id)].push_back(id);
      is_fetched_[id] = true;
    }
  }
  return any_ask;
}

void ShardedCache::list_slots(std::span<const PageId> pages) {
  batch_places_.clear();
  for (int slot = 0; slot < std::ssize(pages) * kPageTokens; ++slot)
    batch_places_.push_back({slot, pages.data()});
}

void ShardedCache::fetch_pages(const KvStore::Layer& cache) {
  const std::size_t page_bytes = kPageTokens * cache.cache.token_bytes();
  const std::size_t at_once = divide_up(kFetchBytes, page_bytes);
  const std::size_t most = std::ranges::max_element(fetched_, {}, std::ranges::size)->size();
  for (std::size_t first = 0; first < most; first += at_once) {
    const auto pages_of = [&](int shard) {
      const auto rest = std::span(fetched_[shard]).subspan(std::min(first, fetched_[shard].size()));
      return rest.first(std::min(at_once, rest.size()));
    };
    for (int shard = 0; shard < members(); ++shard)
      collectives_.expect(shard, pages_of(shard).size() * page_bytes);
    own_pages_.clear();
    for (const PageId id : pages_of(member())) own_pages_.push_back(group_.within_shard(id));
    list_slots(own_pages_);
    if (!own_pages_.empty())
      backend_.export_tokens(batch_places_, *cache.shard, collectives_.part(member()));
    collectives_.all_gather();
    for (int shard = 0; shard < members(); ++shard) {
      if (pages_of(shard).empty()) continue;
      list_slots(pages_of(shard));
      backend_.import_tokens(batch_places_, cache.cache, collectives_.part(shard));
      counters_.fetched_pages += pages_of(shard).size();
    }
  }
}

// Gives those of all askers, member by member.
Tensor ShardedCache::gather_queries(const Tensor& own) {
  const Tensor all = gathered_queries_.slice_columns(0, own.columns);
  const std::span<const int> indices = askers_[member()].indices;
  const Tensor asking = all.first_rows(static_cast<int>(indices.size()));
  backend_.gather_rows(indices, own, asking);
  if (!deal_.dealt()) return asking;
  for (int each = 0; each < members(); ++each)
    collectives_.expect(each, askers_[each].rows.size() * own.columns * sizeof(float));
  backend_.read(asking, collectives_.part(member()));
  collectives_.all_gather();
  int first = 0;
  for (int each = 0; each < members(); ++each) {
    const int count = static_cast<int>(askers_[each].rows.size());
    backend_.write(all.slice_rows(first, count), collectives_.part(each));
    first += count;
  }
  return all.first_rows(first);
}

// A sequence's rows take each span together, so that they share its reading.
void ShardedCache::for_each_partial(std::span<const int> rows, int shard, const auto& body) const {
  const auto last_span = [&](int index) { return places_[rows[index]].position / kSpanTokens; };
  for (int first = 0, end = 1; first < std::ssize(rows); first = end++) {
    while (end < std::ssize(rows) &&
           step_->rows[rows[end]].sequence == step_->rows[rows[first]].sequence) {
      ++end;
    }
    for (int span = shard; span <= last_span(end - 1); span += members()) {
      for (int index = first; index < end; ++index) {
        if (span <= last_span(index)) body(index, span);
      }
    }
  }
}

std::size_t ShardedCache::count_partials(std::span<const int> rows, int shard) const {
  std::size_t count = 0;
  for_each_partial(rows, shard, [&](int, int) { ++count; });
  return count;
}

// A span's partial is the attention of a row that stands in it, and sees nothing before it.
void ShardedCache::exchange_partials(const Call& call) {
  const Tensor queries = gather_queries(call.queries);
  for (int shard = 0; shard < members(); ++shard)
    collectives_.expect(shard,
                        count_partials(askers_[member()].rows, shard) * call.partial_bytes());
  for (int to = 0, first = 0; to < members(); ++to) {
    if (!deal_.dealt() && to != member()) continue;
    const std::span<const int> rows = askers_[to].rows;
    sources_.clear();
    batch_places_.clear();
    for_each_partial(rows, member(), [&](int index, int span) {
      const int position = places_[rows[index]].position - span * kSpanTokens;
      sources_.push_back(first + index);
      batch_places_.push_back(
          {std::min(position, kSpanTokens - 1), shard_table(rows[index]) + span * kSpanPages});
    });
    compute_partials(call, queries, *call.cache.shard,
                     collectives_.address(to, sources_.size() * call.partial_bytes()));
    counters_.partials += sources_.size();
    first += static_cast<int>(rows.size());
  }
  deal_.dealt() ? collectives_.all_to_all() : collectives_.all_gather();
}

void ShardedCache::compute_partials(const Call& call, const Tensor& queries,
                                    const PagedCache& cache, std::span<std::byte> out) {
  const std::span floats(reinterpret_cast<float*>(out.data()), out.size() / sizeof(float));
  const std::size_t width = cache.shape.partial_width();
  for (int first = 0; first < std::ssize(sources_); first += batch_.rows) {
    const int rows = std::min(batch_.rows, static_cast<int>(sources_.size()) - first);
    const Tensor batch = batch_.slice_columns(0, queries.columns).first_rows(rows);
    backend_.gather_rows(std::span(sources_).subspan(first, rows), queries, batch);
    backend_.attend_partially(batch, std::span(batch_places_).subspan(first, rows),
                              {cache, call.layer.scale}, call.scratch,
                              floats.subspan(first * width, rows * width));
  }
}

// A row that has fetched its keys has one partial, of all spans.
void ShardedCache::list_partials(const Call& call, std::span<const RowPlace> own) {
  const auto& [rows, indices] = askers_[member()];
  sources_.clear();
  batch_places_.clear();
  partial_counts_.clear();
  for (int row = 0; row < call.queries.rows; ++row) {
    const bool asks = std::ranges::binary_search(indices, row);
    partial_counts_.push_back(asks ? own[row].position / kSpanTokens + 1 : 1);
    if (asks) continue;
    sources_.push_back(row);
    batch_places_.push_back(own[row]);
  }
  first_partials_.resize(partial_counts_.size());
  std::exclusive_scan(partial_counts_.begin(), partial_counts_.end(), first_partials_.begin(), 0);
  partials_.resize(first_partials_.back() + partial_counts_.back());

  const std::byte* next = nullptr;
  const auto take_next = [&](int row, int span) {
    partials_[first_partials_[row] + span] = reinterpret_cast<const float*>(next);
    next += call.partial_bytes();
  };
  for (int shard = 0; shard < members(); ++shard) {
    next = collectives_.part(shard).data();
    for_each_partial(rows, shard, [&](int index, int span) {
      take_next(askers_[member()].indices[index], span);
    });
  }
  whole_partials_.resize(sources_.size() * call.partial_bytes());
  compute_partials(call, call.queries, call.cache.cache, whole_partials_);
  next = whole_partials_.data();
  for (const int row : sources_) take_next(row, 0);
}

}  // namespace tandem
