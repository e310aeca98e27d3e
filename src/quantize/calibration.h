#pragma once

#include <map>
#include <string>
#include <vector>

#include "backends/cpu/cpu.h"
#include "backends/cpu/product_watcher.h"
#include "quantize/input_moments.h"

namespace tandem {

// While it lives, gathers the moments of the inputs of each matrix that is packed in int8.
class Calibration final : public ProductWatcher {
 public:
  // Some rows of a tensor.
  struct Linear {
    std::string tensor;
    int first_row = 0;
    int rows = 0;
    WeightFormat format{};  // that it is to get
  };
  struct Watched {
    std::vector<Linear> linears;
    InputMoments moments;
  };

  explicit Calibration(Cpu& cpu) : cpu_(cpu) { cpu.watcher = this; }
  Calibration(const Calibration&) = delete;
  Calibration& operator=(const Calibration&) = delete;
  ~Calibration() override { cpu_.watcher = nullptr; }

  void on_packed(const StoredMatrix& stored, const Matrix& matrix) override;
  void on_product(const Activations& x, const Matrix& matrix) override;

  // Those since the last call.
  std::vector<Watched> take();

 private:
  // For a layer's moments. Its further matrices, which are experts, get their squares alone.
  static constexpr std::size_t kMostBytes = std::size_t{4} << 30;

  Cpu& cpu_;
  std::vector<Watched> watched_;
  std::map<std::uintptr_t, std::size_t> index_of_;
  std::size_t bytes_ = 0;
};

}  // namespace tandem
