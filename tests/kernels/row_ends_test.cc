#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "kernels/compare.h"
#include "ops/kernel_table.h"
#include "support/draws.h"

namespace tandem {
namespace {

// ASan cannot see into a masked load, and does not run on Arm. A page that faults does both.
TEST(RowEnds, NothingPastThemIsReadOrWritten) {
  const std::size_t page = ::sysconf(_SC_PAGESIZE);
  void* pages =
      ::mmap(nullptr, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  ASSERT_NE(pages, MAP_FAILED);
  float* end = static_cast<float*>(pages) + page / sizeof(float);
  ASSERT_EQ(::mprotect(end, page, PROT_NONE), 0);

  Draws draw(1);
  for (int count = 1; count <= 2 * kSumLanes + 1; ++count) {
    const std::vector<float> values = draw.normals(count);
    on_every_isa([&](Cpu& cpu) {
      const KernelTable& kernels = cpu.kernels();
      float* x = end - count;
      std::ranges::copy(values, x);
      kernels.sigmoid_gate(x, x, count);
      return std::vector{kernels.sum_squares(x, count),
                         static_cast<float>(kernels.argmax(x, count)),
                         kernels.exp_sum(x, count, 1, 1, x), end[-1]};
    });
  }
  ::munmap(pages, 2 * page);
}

}  // namespace
}  // namespace tandem
