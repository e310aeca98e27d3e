#include "model/row_exchange.h"

#include <algorithm>
#include <cstring>

namespace tandem {

RowExchange::RowExchange(Workspace& space, const LayerNeeds& needs, const RowDeal& deal)
    : backend_(space.backend()), deal_(deal), counts_(deal.group().size) {
  if (deal.group().size == 1) return;
  int floats = 0;
  for (const CacheSpec& cache : needs.caches)
    floats = std::max(floats, 2 * cache.heads.cache_width());
  for (const StateSpec& state : needs.states) floats = std::max(floats, state.input_width);
  buffer_ = arena_.allocate<std::byte>(sizeof(float) * floats * space.max_rows());
  places_.reserve(space.max_rows());
}

std::span<std::byte> RowExchange::part_of(int member, std::size_t row_bytes) const {
  std::size_t first = 0;
  for (int before = 0; before < member; ++before) first += deal_.rows_of(before).size();
  return buffer_.subspan(first * row_bytes, deal_.rows_of(member).size() * row_bytes);
}

void RowExchange::all_gather(std::size_t row_bytes) {
  for (int member = 0; int& count : counts_)
    count = static_cast<int>(deal_.rows_of(member++).size());
  deal_.group().peers->all_gather(buffer_.data(), row_bytes, counts_);
}

void RowExchange::share(const PagedCache& cache, std::span<const RowPlace> all,
                        std::span<const RowPlace> own) {
  if (!deal_.dealt()) return;
  const ContextGroup& group = deal_.group();
  backend_.export_tokens(own, cache, part_of(group.member, cache.token_bytes()));
  all_gather(cache.token_bytes());
  for (int member = 0; member < group.size; ++member) {
    if (member == group.member) continue;
    places_.clear();
    for (const int row : deal_.rows_of(member)) places_.push_back(all[row]);
    backend_.import_tokens(places_, cache, part_of(member, cache.token_bytes()));
  }
}

Tensor RowExchange::gather(const Tensor& own) {
  if (!deal_.dealt()) return own;
  const std::size_t bytes = own.columns * sizeof(float);
  const HostTensor values = backend_.read(own);
  const std::span<std::byte> out = part_of(deal_.group().member, bytes);
  for (int row = 0; row < own.rows; ++row)
    std::memcpy(&out[row * bytes], values.row(row).data(), bytes);
  all_gather(bytes);
  int gathered = 0;
  for (int member = 0; member < deal_.group().size; ++member) {
    for (const int row : deal_.rows_of(member)) {
      backend_.write(own.slice_rows(row, 1), buffer_.subspan(gathered++ * bytes, bytes));
    }
  }
  return own.first_rows(gathered);
}

void RowExchange::keep_own(const Tensor& all) const {
  if (deal_.dealt()) backend_.gather_rows(deal_.own_rows(), all, all);
}

}  // namespace tandem
