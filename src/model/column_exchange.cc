#include "model/column_exchange.h"

namespace tandem {

template <typename Rows>
void ColumnExchange::all_gather(const Rows& x, const Split& split, const auto& row_bytes,
                                const auto& read, const auto& write) {
  if (split.is_whole() || x.rows == 0) return;
  for (int member = 0; const Interval columns : split.sent)
    collectives_.expect(member++, x.rows * row_bytes(columns_of(x, columns)));
  if (const Interval columns = split.sent[member_]; columns.size() > 0)
    read(columns_of(x, columns), collectives_.part(member_));
  collectives_.all_gather();
  for (int member = 0; const Interval columns : split.sent) {
    if (member != member_ && columns.size() > 0)
      write(columns_of(x, columns), collectives_.part(member));
    ++member;
  }
}

void ColumnExchange::gather(const Tensor& x, const Split& split) {
  all_gather(
      x, split, [](const Tensor& part) { return sizeof(float) * part.columns; },
      [&](const Tensor& part, std::span<std::byte> out) { backend_.read(part, out); },
      [&](const Tensor& part, std::span<std::byte> in) { backend_.write(part, in); });
}

void ColumnExchange::gather(const Activations& x, const Split& split) {
  all_gather(
      x, split, [](const Activations& part) { return part.exported_row_bytes(); },
      [&](const Activations& part, std::span<std::byte> out) {
        backend_.export_activations(part, out);
      },
      [&](const Activations& part, std::span<std::byte> in) {
        backend_.import_activations(part, in);
      });
}

}  // namespace tandem
