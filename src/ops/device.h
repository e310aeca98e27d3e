#pragma once

#include <memory>
#include <string_view>

#include "ops/backend.h"
#include "ops/host.h"
#include "ops/kernel_rates.h"

namespace tandem {

// Hardware that can run models.
class Device {
 public:
  virtual ~Device() = default;

  // Of the kernels in use, such as "avx2".
  virtual std::string_view kernels_name() const = 0;
  virtual Host& host() = 0;
  // Gives one model memory of its own. The result must not outlive the device.
  virtual std::unique_ptr<Backend> open() = 0;

  // Runs on made-up weights for about half a second, in at most 256 MiB that it gives back.
  virtual KernelRates measure_rates(const KernelShapes& shapes) = 0;
  // The best of a few short runs. Takes about a second, and 512 MiB.
  virtual MachineLimits measure_limits(WeightFormat format) = 0;
};

}  // namespace tandem
