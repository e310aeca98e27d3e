#pragma once

#include <functional>
#include <random>
#include <string>
#include <vector>

#include "ops/backend.h"
#include "ops/level_tensor.h"

namespace tandem {

// Seeded operands on one back end, and the bits of what became of them.
class Trial {
 public:
  Trial(Backend& tried, std::uint32_t seed) : backend(tried), random_(seed) {}

  int below(int limit) { return static_cast<int>(random_() % limit); }
  // Around zero. A few are far larger than the rest, and a few are zero, as in a model.
  std::vector<float> values(std::size_t count, float spread = 1);
  Tensor tensor(int rows, int columns, float spread = 1);
  Vector vector(int size, float spread = 1);
  Activations inputs(int rows, int columns, WeightFormat format);
  LevelTensor levels(WeightFormat format, int rows, int columns) {
    return draw_levels(format, rows, columns, random_);
  }
  struct MatrixShape {
    int outputs;
    int inputs;
    WeightFormat format;
    bool biased = false;
    bool gated = false;
    int blank_outputs = 0;
    std::span<const int> chosen_panels;
  };
  Matrix matrix(const MatrixShape& shape);
  std::vector<std::byte> exported(const Activations& x);

  void note(std::span<const std::byte> bytes);
  // All NaNs are alike: each kind of processor makes its own.
  void note(std::span<const float> values);
  void note(const Tensor& x);
  // As a product reads them, and as another rank would get them.
  void note(const Activations& x);
  const std::vector<std::byte>& noted() const { return noted_; }

  Backend& backend;

 private:
  std::minstd_rand random_;
  std::vector<std::byte> noted_;
};

// A few operations, which must note the same on every back end.
struct Scenario {
  std::string name;
  std::function<void(Trial&)> run;
};

std::vector<std::byte> run_scenario(const Scenario& scenario, Backend& backend, std::uint32_t seed);

}  // namespace tandem
