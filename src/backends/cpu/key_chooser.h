#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "backends/cpu/cpu.h"
#include "backends/cpu/host_cache.h"
#include "base/arena.h"

namespace tandem {

struct SpanQuery;

// Backend::choose_keys, with the memory that it works in. That does not grow with the context:
// scores are sifted span by span.
class KeyChooser {
 public:
  KeyChooser(Cpu& cpu, Arena& arena, const IndexShape& shape, int max_rows);

  void run(const HostTensor& queries, const HostTensor& weights, std::span<const RowPlace> places,
           const HostCache& keys, const HostTensor& chosen);

 private:
  // The best of the ranks that it is offered.
  class Shortlist {
   public:
    Shortlist() = default;
    Shortlist(std::span<std::uint64_t> room, int wanted) : room_(room), wanted_(wanted) {}

    void offer(std::uint64_t rank);
    // In no order.
    std::span<std::uint64_t> best();

   private:
    std::span<std::uint64_t> room_;
    int wanted_ = 0;
    int size_ = 0;
    std::uint64_t least_ = 0;  // that can still be among the best
  };
  struct Call;

  void score(const Call& call, int row, int piece, int pieces, Shortlist& list, int thread);
  void write(const Call& call, int row, Shortlist& list) const;

  Cpu& cpu_;
  IndexShape shape_;
  int wanted_;  // groups
  std::vector<int> rows_;
  std::vector<float> ones_;
  std::vector<Shortlist> lists_;
  std::span<std::uint64_t> ranks_;  // for each list
  std::span<SpanQuery> queries_;    // these two for each thread
  std::size_t key_bytes_;
  std::span<std::byte> keys_;
};

}  // namespace tandem
