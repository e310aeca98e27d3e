#include "model/step_context.h"

#include "base/check.h"

namespace tandem {
namespace {

template <typename T>
void keep_only(std::vector<T>& values, std::span<const int> kept) {
  for (std::size_t i = 0; i < kept.size(); ++i) values[i] = values[kept[i]];
  values.resize(kept.size());
}

}  // namespace

StepContext::StepContext(Workspace& space, const LayerNeeds& needs, const ModelOptions& options,
                         std::span<const AdapterSpec> adapters, RowDeal deal,
                         const TensorGroup& tensor_group)
    : backend_(space.backend()),
      cache_groups_(options.cache),
      caches_(backend_, needs.caches, options.formats.cache, options.cache),
      states_(backend_, needs.states, options.states),
      deal_(std::move(deal)),
      exchange_(space, deal_),
      columns_(backend_, tensor_group),
      groups_(options.cache.size()) {
  const int max_rows = space.max_rows();
  if (const CacheGroup& first = cache_groups_.front(); first.shards > 1)
    shards_.emplace(space, caches_, first, deal_);
  for (const RopeSpec& rope : needs.ropes) {
    std::vector tables{RopeTable(rope)};
    for (const AdapterSpec& adapter : adapters) {
      const auto& scaling = adapter.rope_scaling;
      tables.emplace_back(scaling ? RopeSpec{rope.size, rope.theta, *scaling, 1, rope.lag} : rope);
    }
    ropes_.push_back(
        {std::move(tables), space.tensor("angles " + std::to_string(ropes_.size()), rope.size)});
  }
  for (GroupRows& group : groups_) {
    group.all.reserve(max_rows);
    group.own.reserve(max_rows);
    group.forks.reserve(max_rows);
  }
  last_places_.reserve(max_rows);
  tokens_.reserve(max_rows);
  adapters_.reserve(max_rows);
  read_rows_.reserve(max_rows);
  state_runs_.reserve(max_rows);
  snapshots_.reserve(max_rows);
  adapted_.reserve(max_rows);
}

void StepContext::begin(const Step& step) {
  step.check_invariants(cache_groups_);
  residual_.reset();
  updates_left_ = static_cast<int>(caches_.layers().size() + states_.layers().size());
  state_runs_.clear();
  snapshots_.clear();
  for (int index = 0; index < std::ssize(step.rows); ++index) {
    const Step::Row& row = step.rows[index];
    const Step::Sequence& sequence = step.sequences[row.sequence];
    if (index == 0 || step.rows[index - 1].sequence != row.sequence) {
      state_runs_.push_back({index, 0, sequence.resumed, sequence.state});
    }
    ++state_runs_.back().rows;
    snapshots_.push_back(row.snapshot);
  }

  deal_.deal(step);
  TANDEM_ASSERT(deal_.own_rows().size() <= adapters_.capacity());
  tokens_.clear();
  adapters_.clear();
  read_rows_.clear();
  for (const int index : deal_.own_rows()) {
    if (step.rows[index].read) read_rows_.push_back(rows());
    tokens_.push_back(step.rows[index].token);
    adapters_.push_back(step.sequences[step.rows[index].sequence].adapter);
  }
  place_rows(step);
  if (shards_) shards_->begin(step, groups_.front().all);
  for (const Rope& rope : ropes_) {
    backend_.rope_angles(groups_.front().own, rope.by_adapter, adapters_, rope.angles);
  }
}

void StepContext::place_rows(const Step& step) {
  for (int group = 0; auto& [all, own, forks] : groups_) {
    all.clear();
    own.clear();
    forks.clear();
    for (const Step::Row& row : step.rows) {
      all.push_back({row.position, step.sequences[row.sequence].pages[group].data()});
    }
    for (const int index : deal_.own_rows()) own.push_back(all[index]);
    ++group;
  }
  for (const auto& [group, copy] : step.forks) groups_[group].forks.push_back(copy);
}

Tensor StepContext::angles(RopeSlot slot) const {
  return rows_of(slot == RopeSlot::kNone ? Tensor() : ropes_[static_cast<int>(slot)].angles);
}

std::span<const RowPlace> StepContext::last_places(CacheSlot slot) {
  TANDEM_ASSERT(!deal_.dealt());
  last_places_.assign(places(slot).begin(), places(slot).end());
  for (int row = rows() - 2; row >= 0; --row) {
    if (last_places_[row].pages == last_places_[row + 1].pages)
      last_places_[row] = last_places_[row + 1];
  }
  return last_places_;
}

Tensor StepContext::finish_caching(CacheSlot slot, const Tensor& carried) {
  const KvStore::Layer& layer = cache(slot);
  const auto& [all, own, forks] = groups_[layer.group];
  if (layer.shard) {
    shards_->store(layer, forks);
  } else {
    exchange_.share(layer.cache, all, own);
    backend_.copy_pages(forks, layer.cache);
  }
  return finish_update(carried);
}

void StepContext::attend(CacheSlot slot, const Tensor& queries, std::span<const RowPlace> rows,
                         AttentionLayer layer, Scratch scratch, const Activations& out) {
  const KvStore::Layer& stored = cache(slot);
  layer.cache = stored.cache;
  layer.window = stored.window;
  if (stored.shard) return shards_->attend(stored, queries, rows, layer, scratch, out);
  backend_.attention(queries, rows, layer, scratch, out);
}

Tensor StepContext::finish_update(const Tensor& carried) {
  TANDEM_ASSERT(updates_left_ > 0);
  if (--updates_left_ > 0 || !residual_) return rows_of(carried);
  for (const Tensor& x : {*residual_, carried}) backend_.gather_rows(read_rows_, x, x);
  for (const Rope& rope : ropes_) backend_.gather_rows(read_rows_, rope.angles, rope.angles);
  for (GroupRows& group : groups_) keep_only(group.own, read_rows_);
  if (shards_) shards_->drop_unread_rows();
  keep_only(tokens_, read_rows_);
  keep_only(adapters_, read_rows_);
  return rows_of(carried);
}

std::span<const AdaptedRows> StepContext::adapted_rows(
    std::span<const std::vector<LowRank>> by_adapter) {
  adapted_.clear();
  for (int row = 0; row < rows(); ++row) {
    const int adapter = adapters_[row];
    if (adapter == 0 || by_adapter[adapter - 1].empty()) continue;
    if (row == 0 || adapters_[row - 1] != adapter ||
        adapted_.back().rows == AdaptedRows::kMostRows) {
      adapted_.push_back({row, 0, by_adapter[adapter - 1]});
    }
    ++adapted_.back().rows;
  }
  return adapted_;
}

}  // namespace tandem
