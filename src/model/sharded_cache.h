#pragma once

#include <span>
#include <vector>

#include "cache/kv_store.h"
#include "model/row_deal.h"
#include "model/workspace.h"

namespace tandem {

// A member's part in a cache whose spans lie on the members of a context-parallel group in turn.
//
// A sequence with few rows in a step sends its queries to the keys: each member computes the
// partials of its spans, and the row's member folds them in span order. One with many rows fetches
// the keys instead, a layer at a time, which is less to send; so do those whose partials would
// take too much memory. Both give the same bits.
class ShardedCache {
 public:
  // Of each member's pages in one exchange, so that a long context needs no second copy.
  static constexpr std::size_t kFetchBytes = 512 << 10;

  // How often each way has been taken.
  struct Counters {
    std::uint64_t partials = 0;
    std::uint64_t fetched_pages = 0;
  };

  ShardedCache(Workspace& space, const KvStore& caches, const CacheGroup& group,
               const RowDeal& deal);

  // Once the step has been dealt. Both arguments must last until it ends.
  void begin(const Step& step, std::span<const RowPlace> places);
  // From here on, only the rows that are read attend.
  void drop_unread_rows() { list_attending_rows(true); }

  // Moves the step's entries from the layer's cache into the shards that keep them.
  void store(const KvStore::Layer& cache, std::span<const PageCopy> forks);
  // As Backend::attention, for this member's rows at `own`. Every member must call it.
  void attend(const KvStore::Layer& cache, const Tensor& queries, std::span<const RowPlace> own,
              const AttentionLayer& layer, Scratch scratch, const Activations& out);

  const Counters& counters() const { return counters_; }

 private:
  // What attend() works with.
  struct Call {
    const KvStore::Layer& cache;
    const Tensor& queries;
    const AttentionLayer& layer;
    Scratch scratch;

    std::size_t partial_bytes() const { return sizeof(float) * cache.cache.shape.partial_width(); }
  };
  // The rows of one member that send their queries.
  struct Askers {
    std::vector<int> rows;     // in the step
    std::vector<int> indices;  // among that member's
  };

  int members() const { return group_.shards; }
  int member() const { return deal_.group().member; }
  int shard_of_row(int row) const { return group_.shard_of(places_[row].position / kPageTokens); }
  const PageId* shard_table(int row) const {
    return &shard_tables_[table_starts_[step_->rows[row].sequence]];
  }

  void list_attending_rows(bool only_read);
  // Returns whether any row sends its query.
  bool choose_ways(const PagedCache& cache);
  void fetch_pages(const KvStore::Layer& cache);
  void list_slots(std::span<const PageId> pages);
  Tensor gather_queries(const Tensor& own);
  // Calls body(index into `rows`, span) for the partials that the shard computes, in their order.
  void for_each_partial(std::span<const int> rows, int shard, const auto& body) const;
  std::size_t count_partials(std::span<const int> rows, int shard) const;
  void exchange_partials(const Call& call);
  // Of the rows in sources_ at batch_places_.
  void compute_partials(const Call& call, const Tensor& queries, const PagedCache& cache,
                        std::span<std::byte> out);
  void list_partials(const Call& call, std::span<const RowPlace> own);

  Backend& backend_;
  CacheGroup group_;
  const RowDeal& deal_;
  Collectives collectives_;
  Tensor gathered_queries_;
  Tensor batch_;
  Counters counters_;

  const Step* step_ = nullptr;
  std::span<const RowPlace> places_;
  std::vector<PageId> shard_tables_;  // each sequence's, with ids within their shards
  std::vector<std::size_t> table_starts_;
  std::vector<std::vector<int>> attending_;  // by member
  std::vector<int> row_counts_;              // of those, by sequence
  std::vector<int> last_rows_;
  std::vector<bool> asks_;  // by sequence

  std::vector<Askers> askers_;                // by member
  std::vector<std::vector<PageId>> fetched_;  // by shard
  std::vector<bool> is_fetched_;              // by id
  std::vector<PageId> own_pages_;
  std::vector<int> sources_;
  std::vector<RowPlace> batch_places_;
  std::vector<PageCopy> forks_;
  std::vector<std::byte> whole_partials_;  // of the rows that have fetched their keys
  std::vector<const float*> partials_;
  std::vector<int> partial_counts_;
  std::vector<int> first_partials_;
};

}  // namespace tandem
