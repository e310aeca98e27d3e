#include "backends/cuda/check/trial.h"

#include <cmath>
#include <limits>

namespace tandem {

std::vector<float> Trial::values(std::size_t count, float spread) {
  constexpr int kSteps = 1 << 25;
  std::vector<float> drawn(count);
  for (float& value : drawn) {
    const auto bits = static_cast<int>(random_());
    const int kind = bits / kSteps;  // one of 64
    value = (static_cast<float>(bits % kSteps) * (2.0F / kSteps) - 1) * spread;
    value *= kind == 0 ? 0.0F : kind == 1 ? 9.0F : 1.1F;
  }
  return drawn;
}

Tensor Trial::tensor(int rows, int columns, float spread) {
  const Tensor x = backend.tensor(rows, columns);
  const std::vector<float> drawn = values(std::size_t{1} * rows * columns, spread);
  backend.write(x, std::as_bytes(std::span(drawn)));
  return x;
}

Vector Trial::vector(int size, float spread) {
  return backend.load({stored_floats(values(size, spread), 1, size)});
}

Activations Trial::inputs(int rows, int columns, WeightFormat format) {
  const Activations x = backend.activations(rows, columns, activations_for(format));
  backend.normalize(tensor(rows, columns), {}, x);
  return x;
}

Matrix Trial::matrix(const MatrixShape& shape) {
  const int parts = shape.gated ? 2 : 1;
  const int rows = parts * shape.outputs;
  const bool rounded = is_rounded(shape.format);
  const std::vector<float> weights = values(rounded ? std::size_t{1} * rows * shape.inputs : 0,
                                            1 / std::sqrt(static_cast<float>(shape.inputs)));
  const LevelTensor quantized = levels(shape.format, rounded ? 0 : rows, shape.inputs);
  const StoredTensor all =
      rounded ? stored_floats(weights, rows, shape.inputs) : quantized.stored();
  const std::vector<float> biases = values(shape.outputs);
  std::vector<StoredLinear> linears(parts);
  for (int part = 0; part < parts; ++part) {
    linears[part].weight = all.slice_rows(part * shape.outputs, shape.outputs);
    if (shape.biased) linears[part].bias = stored_floats(biases, 1, shape.outputs);
  }
  return backend.pack({.parts = linears,
                       .layout = shape.gated ? StoredMatrix::kGated : StoredMatrix::kStacked,
                       .blank_outputs = shape.blank_outputs,
                       .chosen_panels = shape.chosen_panels},
                      rounded ? shape.format : WeightFormat::kAsStored);
}

std::vector<std::byte> Trial::exported(const Activations& x) {
  std::vector<std::byte> bytes(x.rows * x.exported_row_bytes());
  backend.export_activations(x, bytes);
  return bytes;
}

void Trial::note(std::span<const std::byte> bytes) {
  noted_.insert(noted_.end(), bytes.begin(), bytes.end());
}

void Trial::note(std::span<const float> values) {
  for (float value : values) {
    if (std::isnan(value)) value = std::numeric_limits<float>::quiet_NaN();
    note(std::as_bytes(std::span(&value, 1)));
  }
}

void Trial::note(const Tensor& x) {
  const HostTensor values = backend.read(x);
  for (int row = 0; row < x.rows; ++row) note(values.row(row));
}

void Trial::note(const Activations& x) {
  constexpr int kOutputs = 4;
  // Indexed by ActivationFormat.
  constexpr WeightFormat kFormats[] = {WeightFormat::kF32, WeightFormat::kBf16,
                                       WeightFormat::kInt8};
  const Tensor out = backend.tensor(x.rows, kOutputs);
  backend.linear(x, matrix({kOutputs, x.columns, kFormats[static_cast<int>(x.format)]}), Store{out},
                 {});
  note(out);
  note(exported(x));
}

std::vector<std::byte> run_scenario(const Scenario& scenario, Backend& backend,
                                    std::uint32_t seed) {
  Trial trial(backend, seed);
  scenario.run(trial);
  return trial.noted();
}

}  // namespace tandem
