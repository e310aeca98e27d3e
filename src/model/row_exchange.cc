#include "model/row_exchange.h"

namespace tandem {

RowExchange::RowExchange(Workspace& space, const RowDeal& deal)
    : backend_(space.backend()),
      deal_(deal),
      collectives_(deal.group().peers, deal.group().size, deal.group().member) {
  places_.reserve(space.max_rows());
}

std::span<std::byte> RowExchange::expect_rows(std::size_t row_bytes) {
  for (int member = 0; member < deal_.group().size; ++member)
    collectives_.expect(member, deal_.rows_of(member).size() * row_bytes);
  return collectives_.part(deal_.group().member);
}

void RowExchange::share(const PagedCache& cache, std::span<const RowPlace> all,
                        std::span<const RowPlace> own) {
  if (!deal_.dealt()) return;
  const ContextGroup& group = deal_.group();
  backend_.export_tokens(own, cache, expect_rows(cache.token_bytes()));
  collectives_.all_gather();
  for (int member = 0; member < group.size; ++member) {
    if (member == group.member) continue;
    places_.clear();
    for (const int row : deal_.rows_of(member)) places_.push_back(all[row]);
    backend_.import_tokens(places_, cache, collectives_.part(member));
  }
}

Tensor RowExchange::gather(const Tensor& own) {
  if (!deal_.dealt()) return own;
  const std::size_t bytes = own.columns * sizeof(float);
  backend_.read(own, expect_rows(bytes));
  collectives_.all_gather();
  int gathered = 0;
  for (int member = 0; member < deal_.group().size; ++member) {
    const std::span<const std::byte> part = collectives_.part(member);
    for (int index = 0; const int row : deal_.rows_of(member))
      backend_.write(own.slice_rows(row, 1), part.subspan(index++ * bytes, bytes));
    gathered += static_cast<int>(deal_.rows_of(member).size());
  }
  return own.first_rows(gathered);
}

void RowExchange::keep_own(const Tensor& all) const {
  if (deal_.dealt()) backend_.gather_rows(deal_.own_rows(), all, all);
}

}  // namespace tandem
