#include "model/row_exchange.h"

#include <algorithm>
#include <cstring>

#include "kernels/rows.h"

namespace tandem {

RowExchange::RowExchange(Workspace& space, const ModelSpec& spec, const RowDeal& deal)
    : cpu_(space.cpu()), deal_(deal), counts_(deal.group().size) {
  if (deal.group().size == 1) return;
  const std::size_t floats =
      std::max(2 * spec.heads.cache_width(), spec.recurrent_shape().channels());
  buffer_ = space.arena().allocate<std::byte>(space.max_rows() * floats * sizeof(float));
}

int RowExchange::exchange(std::size_t row_bytes, const auto& pack, const auto& unpack) {
  const ContextGroup& group = deal_.group();
  const auto for_each_row = [&](int member, int first, const auto& body) {
    cpu_.for_each_row(counts_[member], static_cast<int>(row_bytes), [&](int index) {
      body(member, index, &buffer_[(first + index) * row_bytes]);
    });
  };
  int rows = 0;
  for (int member = 0; member < group.size; rows += counts_[member++]) {
    counts_[member] = static_cast<int>(deal_.rows_of(member).size());
    if (member == group.member) for_each_row(member, rows, pack);
  }
  group.peers->all_gather(buffer_.data(), row_bytes, counts_);
  for (int member = 0, first = 0; member < group.size; first += counts_[member++]) {
    for_each_row(member, first, unpack);
  }
  return rows;
}

void RowExchange::share(const PagedCache& cache, std::span<const RowPlace> places) {
  if (!deal_.dealt()) return;
  exchange(
      cache.token_bytes(),
      [&](int member, int index, std::byte* out) {
        cache.export_token(places[deal_.rows_of(member)[index]], out);
      },
      [&](int member, int index, const std::byte* in) {
        if (member == deal_.group().member) return;
        cache.import_token(places[deal_.rows_of(member)[index]], in);
      });
}

Tensor RowExchange::gather(const Tensor& own) {
  if (!deal_.dealt()) return own;
  const std::size_t bytes = own.columns * sizeof(float);
  return own.first_rows(exchange(
      bytes,
      [&](int /*member*/, int index, std::byte* out) {
        std::memcpy(out, own.row(index).data(), bytes);
      },
      [&](int member, int index, const std::byte* in) {
        std::memcpy(own.row(deal_.rows_of(member)[index]).data(), in, bytes);
      }));
}

void RowExchange::keep_own(const Tensor& all) const {
  if (deal_.dealt()) keep_rows(cpu_, all, deal_.own_rows());
}

}  // namespace tandem
