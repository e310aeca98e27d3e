#pragma once

#include <span>
#include <vector>

#include "kernels/paged_cache.h"
#include "model/row_deal.h"
#include "model/spec.h"
#include "model/workspace.h"

namespace tandem {

// Shows each member of a group what a layer needs of the others' rows. While a step is not dealt
// out, it does nothing.
class RowExchange {
 public:
  RowExchange(Workspace& space, const ModelSpec& spec, const RowDeal& deal);

  // Brings in the entries that the others have cached. `places` are those of all rows.
  void share(const PagedCache& cache, std::span<const RowPlace> places);
  // Makes this member's rows all of the step's, in place and in order.
  Tensor gather(const Tensor& own);
  // The reverse.
  void keep_own(const Tensor& all) const;

 private:
  // Returns the number of rows.
  int exchange(std::size_t row_bytes, const auto& pack, const auto& unpack);

  Cpu& cpu_;
  const RowDeal& deal_;
  std::span<std::byte> buffer_;
  std::vector<int> counts_;
};

}  // namespace tandem
