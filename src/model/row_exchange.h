#pragma once

#include <span>
#include <vector>

#include "model/layer_needs.h"
#include "model/row_deal.h"
#include "model/workspace.h"

namespace tandem {

// Shows each member of a group what a layer needs of the others' rows. While a step is not dealt
// out, it does nothing.
class RowExchange {
 public:
  RowExchange(Workspace& space, const LayerNeeds& needs, const RowDeal& deal);

  // Brings in the entries that the others have cached.
  void share(const PagedCache& cache, std::span<const RowPlace> all, std::span<const RowPlace> own);
  // Makes this member's rows all of the step's, in place and in order.
  Tensor gather(const Tensor& own);
  // The reverse.
  void keep_own(const Tensor& all) const;

 private:
  // One member's rows in the buffer.
  std::span<std::byte> part_of(int member, std::size_t row_bytes) const;
  void all_gather(std::size_t row_bytes);

  Backend& backend_;
  const RowDeal& deal_;
  Arena arena_;
  std::span<std::byte> buffer_;
  std::vector<int> counts_;
  std::vector<RowPlace> places_;
};

}  // namespace tandem
