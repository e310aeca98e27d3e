#pragma once

#include <array>
#include <cstddef>
#include <limits>
#include <optional>
#include <span>

#include "base/stored_tensor.h"
#include "ops/level_layout.h"
#include "ops/tensor.h"

namespace tandem {

// Consecutive panels of a matrix that have one format.
struct Band {
  int first_panel = std::numeric_limits<int>::max();
  WeightFormat format = WeightFormat::kF32;
};

// A handle to weights that a back end has packed.
struct Matrix {
  Address<const std::byte> packed;
  Address<const float> bias;  // in the panels' order, if there is one
  int outputs = 0;
  int inputs = 0;
  WeightFormat format = WeightFormat::kF32;  // up to the first of the later bands
  // A quantized file may give each of the stacked linears another format.
  std::array<Band, 2> later_bands;

  int panels() const { return divide_up(outputs, kPanel); }
  int groups() const { return divide_up(inputs, kGroup); }
  std::size_t bytes() const { return bytes_before(panels()); }

  WeightFormat format_of(int panel) const {
    if (panel < later_bands[0].first_panel) return format;
    return later_bands[panel < later_bands[1].first_panel ? 0 : 1].format;
  }
  // Calls body(first panel, end panel, format) for the bands that start before `end`.
  void for_each_band(int end, const auto& body) const {
    Band band{0, format};
    for (const Band& next : later_bands) {
      if (next.first_panel >= end) break;
      body(band.first_panel, next.first_panel, band.format);
      band = next;
    }
    body(band.first_panel, end, band.format);
  }
  std::size_t bytes_before(int panel) const {
    std::size_t sum = 0;
    for_each_band(panel, [&](int first, int end, WeightFormat its) {
      sum += (end - first) * panel_bytes(its, groups());
    });
    return sum;
  }
};

// How much a linear's rounding harms the model, for its size.
enum class LinearRole {
  kUsual,
  kSensitive,  // attention's values, and the head
  kRouted,     // an expert, which few tokens pass
};

struct StoredLinear {
  StoredTensor weight;
  std::optional<StoredTensor> bias;
  LinearRole role = LinearRole::kUsual;

  // What WeightFormat::kMixed gives it.
  WeightFormat mixed_format() const;
};

// What one vector is read from: a tensor's columns one after another, with `added` on each value.
struct StoredVector {
  StoredTensor tensor;
  float added = 0;
};

// The weights that make a matrix's inputs. They tell which of those are large, without any text.
struct InputHints {
  std::optional<StoredVector> norm;
  std::span<const StoredLinear> gate_and_up;  // if these come between
};

// What one matrix is packed from.
struct StoredMatrix {
  enum Layout {
    kStacked,     // the parts' outputs one after another, behind `blank_outputs` of zeros
    kGated,       // a gate and an up matrix, whose panels alternate
    kTransposed,  // of one part
    kChosenRows,  // of one part
  };

  std::span<const StoredLinear> parts;
  Layout layout = kStacked;
  int blank_outputs = 0;
  std::span<const int> chosen_rows;
  bool reorders_inputs = false;  // its user will bring the inputs into input_order()
  InputHints hints;              // for WeightFormat::kMixed
  // Unless empty, only these of its panels are packed, each just as it would be among all. They
  // ascend.
  std::span<const int> chosen_panels;

  // Of the whole matrix, for one of those that are packed.
  int source_output(int output) const {
    return chosen_panels.empty() ? output
                                 : chosen_panels[output / kPanel] * kPanel + output % kPanel;
  }
  // The matrix that it becomes, as yet without memory.
  Matrix shape(WeightFormat asked) const;
  // Whether the parts that have a format of their own are packed in that, and not rounded. It takes
  // kAsStored, and parts that fit together so.
  bool keeps_levels(WeightFormat asked) const;
  // Unless empty, the packed matrix takes input input_order()[i] at place i.
  std::span<const int> input_order(WeightFormat asked) const;
};

// The format that holds the tensor's levels, if there is one.
std::optional<WeightFormat> own_format(const StoredTensor& tensor);
std::span<const int> own_input_order(const StoredTensor& tensor);

// LoRA's update to one of the linears that are packed into a matrix: y += up(scale * down(x)). It
// is never merged, so the rows of one batch can differ in it.
struct LowRank {
  Matrix down;
  float scale = 1;
  // Its panel i goes onto the matrix's panel first_panel + i * panel_step.
  Matrix up;
  int first_panel = 0;
  int panel_step = 1;
  int first_group = 0;  // where `down` puts its result in LoraUpdates::reduced
};

// Consecutive rows that use one adapter.
struct AdaptedRows {
  static constexpr int kMostRows = 32;  // so that reducing a prompt is shared among threads

  int first_row = 0;
  int rows = 0;
  std::span<const LowRank> parts;
};

// What adapters add to one matrix product.
struct LoraUpdates {
  std::span<const AdaptedRows> runs;  // in the rows' order
  Activations reduced;                // room for the results of the down matrices
};

}  // namespace tandem
