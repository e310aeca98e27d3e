#include "model/step_context.h"

#include "kernels/rope.h"

namespace tandem {
namespace {

template <typename T>
void keep_only(std::vector<T>& values, std::span<const int> kept) {
  for (std::size_t i = 0; i < kept.size(); ++i) values[i] = values[kept[i]];
  values.resize(kept.size());
}

}  // namespace

StepContext::StepContext(Workspace& space, const ModelSpec& spec, RowDeal deal)
    : cpu_(space.cpu()), deal_(std::move(deal)), exchange_(space, spec, deal_) {
  const int max_rows = space.max_rows();
  for (const RopeSpec& rope : spec.ropes) {
    std::vector tables{RopeTable(rope)};
    for (const AdapterSpec& adapter : spec.adapters) {
      const auto& scaling = adapter.rope_scaling;
      tables.emplace_back(scaling ? RopeSpec{rope.size, rope.theta, *scaling} : rope);
    }
    ropes_.push_back({std::move(tables), Tensor::allocate(space.arena(), max_rows, rope.size)});
  }
  all_places_.reserve(max_rows);
  places_.reserve(max_rows);
  adapters_.reserve(max_rows);
  read_rows_.reserve(max_rows);
  state_runs_.reserve(max_rows);
  snapshots_.reserve(max_rows);
  adapted_.reserve(max_rows);
}

void StepContext::begin(const Step& step) {
  forks_ = step.forks;
  all_places_.clear();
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
    all_places_.push_back({row.position, sequence.pages.data()});
  }

  deal_.deal(step);
  places_.clear();
  adapters_.clear();
  read_rows_.clear();
  for (const int index : deal_.own_rows()) {
    if (step.rows[index].read) read_rows_.push_back(rows());
    adapters_.push_back(step.sequences[step.rows[index].sequence].adapter);
    places_.push_back(all_places_[index]);
  }
  for (const Rope& rope : ropes_) {
    gather_angles(cpu_, rope.by_adapter, adapters_, places_, rope.angles.first_rows(rows()));
  }
}

void StepContext::complete(const PagedCache& cache) {
  exchange_.share(cache, all_places_);
  if (forks_.empty()) return;
  // Forks go in order, since one may copy another. A few are not worth a barrier.
  constexpr std::size_t kFewForks = 4;
  const int heads = cache.shape.cache_heads;
  const int tasks = forks_.size() <= kFewForks ? 1 : heads;
  cpu_.pool().for_each(tasks, [&](int task, int /*thread*/) {
    for (int head = task; head < heads; head += tasks) {
      for (const auto& [from, to, tokens] : forks_) cache.copy_head(from, to, head, 0, tokens);
    }
  });
}

void StepContext::drop_unread_rows() {
  for (const Rope& rope : ropes_) read_rows_of(rope.angles);
  keep_only(places_, read_rows_);
  keep_only(adapters_, read_rows_);
  state_runs_.clear();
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
