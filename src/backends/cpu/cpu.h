#pragma once

#include <cstdint>

#include "backends/cpu/instruction_set.h"
#include "backends/cpu/matrix_cache.h"
#include "backends/cpu/views.h"
#include "base/arrivals.h"
#include "ops/device.h"

namespace tandem {

class ProductWatcher;

// Which paths the kernels have taken.
struct KernelCounters {
  std::uint64_t ragged_panels = 0;
  std::uint64_t folded_attention = 0;  // blocks of rows whose several spans one thread folded
  std::uint64_t split_attention = 0;   // blocks of rows whose spans were dealt out to threads
  std::uint64_t experts_with_several_rows = 0;
  std::uint64_t dependent_runs = 0;  // that had to wait for a recurrent state of the same step
  std::uint64_t sparse_rows = 0;     // for which keys were chosen
};

// The processor as a Device: an instruction set, and the host's own threads.
class Cpu final : public Device, public Host {
 public:
  // Throws if the processor lacks `isa`.
  Cpu(Isa isa, std::shared_ptr<ThreadPool> pool)
      : Host(kernels_for(isa), std::move(pool)), isa_(isa) {
    arrivals_.reserve(kLeastArrivals);
  }
  Cpu(Isa isa, std::shared_ptr<const ThreadPlacement> placement)
      : Cpu(isa, std::make_shared<ThreadPool>(std::move(placement))) {}
  Cpu(Isa isa, int threads) : Cpu(isa, std::make_shared<ThreadPlacement>(threads)) {}

  std::string_view kernels_name() const override { return isa_name(isa_); }
  Host& host() override { return *this; }
  std::unique_ptr<Backend> open() override;
  KernelRates measure_rates(const KernelShapes& shapes) override;
  MachineLimits measure_limits(WeightFormat format) override;

  // pack_matrix(), through the cache if there is one.
  Matrix pack(Arena& arena, const StoredMatrix& stored, WeightFormat format, Stay stay);
  void use_cache(std::shared_ptr<MatrixCache> cache) { cache_ = std::move(cache); }

  Isa isa() const { return isa_; }
  Arrivals& arrivals() { return arrivals_; }
  KernelCounters& counters() { return counters_; }

  ProductWatcher* watcher = nullptr;

 private:
  static constexpr int kLeastArrivals = 4096;

  Isa isa_;
  std::shared_ptr<MatrixCache> cache_;
  Arrivals arrivals_;
  KernelCounters counters_;
};

}  // namespace tandem
