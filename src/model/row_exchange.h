#pragma once

#include <span>
#include <vector>

#include "model/row_deal.h"
#include "model/workspace.h"

namespace tandem {

// Shows each member of a group what a layer needs of the others' rows. While a step is not dealt
// out, it does nothing.
class RowExchange {
 public:
  RowExchange(Workspace& space, const RowDeal& deal);

  // Brings in the entries that the others have cached.
  void share(const PagedCache& cache, std::span<const RowPlace> all, std::span<const RowPlace> own);
  // Makes this member's rows all of the step's, in place and in order.
  Tensor gather(const Tensor& own);
  // The reverse.
  void keep_own(const Tensor& all) const;

 private:
  // Returns the room for this member's rows.
  std::span<std::byte> expect_rows(std::size_t row_bytes);

  Backend& backend_;
  const RowDeal& deal_;
  Collectives collectives_;
  std::vector<RowPlace> places_;
};

}  // namespace tandem
