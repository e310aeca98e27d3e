#pragma once

#include "backends/cpu/cpu.h"
#include "backends/cuda/driver.h"
#include "backends/cuda/tuning.h"
#include "ops/device_counters.h"

namespace tandem::cuda {

// An NVIDIA GPU as a Device. The CPU packs its weights, and is its host.
class Gpu final : public Device {
 public:
  // Throws an Error, with a remedy, if there is no such GPU or Tandem cannot use it.
  Gpu(int index, Cpu& cpu);

  const GpuInfo& info() const { return driver_->info(); }
  std::int64_t free_bytes() { return static_cast<std::int64_t>(driver_->free_bytes()); }
  const DeviceCounters& counters() const { return counters_; }

  std::string_view kernels_name() const override { return kernels_name_; }
  Host& host() override { return cpu_; }
  std::unique_ptr<Backend> open() override { return open({}); }
  std::unique_ptr<Backend> open(const Tuning& tuning);
  KernelRates measure_rates(const KernelShapes& shapes) override;
  MachineLimits measure_limits(WeightFormat format) override;

 private:
  std::unique_ptr<Driver> driver_;
  Cpu& cpu_;
  std::string kernels_name_;
  DeviceCounters counters_;
};

// Whether the library with the kernels lies beside the program.
bool is_built();
// Whether a driver is installed, which says that the user expects a GPU to work.
bool has_driver();
// At least 1, so that opening a GPU names any trouble that this has not thrown.
int count_gpus();

}  // namespace tandem::cuda
