#pragma once

#include <span>
#include <vector>

#include "cache/cache_bytes.h"
#include "model/branch.h"
#include "model/column_exchange.h"
#include "model/row_exchange.h"
#include "model/sharded_cache.h"
#include "model/spec.h"
#include "model/trunk.h"

namespace tandem {

// What layers know of a step: its rows' places, RoPE angles and adapters, and their sequences'
// caches and states. In a context-parallel group, its rows are those dealt to this member.
//
// Behind the model's last cache, nothing depends on a row whose logits nobody reads. There the
// context drops such rows, so a module asks it for the number of rows, not the residual stream.
class StepContext {
 public:
  // `needs` are those of the layers that will run with it, all of which have been loaded.
  StepContext(Workspace& space, const LayerNeeds& needs, const ModelOptions& options,
              std::span<const AdapterSpec> adapters, RowDeal deal,
              const TensorGroup& tensor_group = {});
  StepContext(const StepContext&) = delete;
  StepContext& operator=(const StepContext&) = delete;

  void begin(const Step& step);
  // Call it after begin(), if no layer follows those of this context.
  void drop_unread_rows_of(const Tensor& residual) { residual_ = residual; }
  // Before each layer. Slots name the caches and states of that pass.
  void set_pass(int pass) { pass_ = pass; }
  const RowDeal& deal() const { return deal_; }
  const KvStore& kv_store() const { return caches_; }
  const StateStore& state_store() const { return states_; }
  const std::optional<ShardedCache>& shards() const { return shards_; }
  void list_caches(CacheBytes& caches) const { caches.add(backend_, caches_, states_); }

  // For layers.

  // x += branch
  void add(const Tensor& x, const Branch& branch) {
    branch.end->finish(*this, {x, true, branch.scale});
  }
  // out = branch
  void store(const Tensor& out, const Branch& branch) {
    branch.end->finish(*this, {out, false, branch.scale});
  }

  // out = x
  void copy(const Tensor& out, const Tensor& x) const { backend_.normalize(rows_of(x), {}, out); }
  int pass() const { return pass_; }

  // For modules.

  Backend& backend() const { return backend_; }
  int rows() const { return static_cast<int>(adapters_.size()); }
  // As many of `room`'s rows as there are now.
  template <typename Rows>
  Rows rows_of(const Rows& room) const {
    return room.first_rows(rows());
  }
  std::span<const TokenId> tokens() const { return tokens_; }
  int position(int row) const { return groups_.front().own[row].position; }
  Tensor angles(RopeSlot slot) const;
  // The rows whose adapter has parts in `by_adapter`. Valid until the next call.
  std::span<const AdaptedRows> adapted_rows(std::span<const std::vector<LowRank>> by_adapter);

  const KvStore::Layer& cache(CacheSlot slot) const {
    return caches_.layers()[static_cast<int>(slot) + pass_];
  }
  std::span<const RowPlace> places(CacheSlot slot) const { return groups_[cache(slot).group].own; }
  // For each row, the place of its sequence's last row in this step.
  std::span<const RowPlace> last_places(CacheSlot slot);
  // Once a module has cached its rows. `carried` is all that it still needs of them; it comes back
  // with the rows that go on.
  Tensor finish_caching(CacheSlot slot, const Tensor& carried);

  // As Backend::attention, wherever the keys lie. It fills in the layer's cache and window.
  void attend(CacheSlot slot, const Tensor& queries, std::span<const RowPlace> rows,
              AttentionLayer layer, Scratch scratch, const Activations& out);
  ColumnExchange& columns() { return columns_; }

  RecurrentStates states(StateSlot slot) const {
    return states_.layers()[static_cast<int>(slot) + pass_];
  }
  // Over all of the step's rows, like exchange().gather().
  StateChanges state_changes() const { return {state_runs_, snapshots_}; }
  RowExchange& exchange() { return exchange_; }
  // Like finish_caching, once a module has changed its states.
  Tensor finish_update(const Tensor& carried);

 private:
  struct Rope {
    std::vector<RopeTable> by_adapter;  // the base model's first
    Tensor angles;
  };
  // The rows in one cache group.
  struct GroupRows {
    std::vector<RowPlace> all;
    std::vector<RowPlace> own;
    std::vector<PageCopy> forks;
  };

  void place_rows(const Step& step);

  Backend& backend_;
  std::vector<CacheGroup> cache_groups_;
  KvStore caches_;
  StateStore states_;
  RowDeal deal_;
  RowExchange exchange_;
  ColumnExchange columns_;
  std::optional<ShardedCache> shards_;  // of the first cache group
  std::vector<Rope> ropes_;

  std::vector<GroupRows> groups_;
  std::vector<RowPlace> last_places_;
  std::vector<TokenId> tokens_;
  std::vector<int> adapters_;
  std::vector<int> read_rows_;
  std::vector<StateRun> state_runs_;
  std::vector<StateId> snapshots_;
  std::vector<AdaptedRows> adapted_;
  std::optional<Tensor> residual_;  // if unread rows are dropped
  int updates_left_ = 0;
  int pass_ = 0;
};

}  // namespace tandem
