#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "checkpoint/quantized/matrix_request.h"
#include "checkpoint/quantized/packed_grid.h"
#include "ops/encoded_tensor.h"

namespace tandem {

// A scale for each block of a matrix.
struct ScaleGrid {
  RawTensor tensor;  // floats, or bytes that are exponents of 2 with 127 added
  BlockShape block;
  bool transposed = false;  // stored as [groups of inputs][outputs]
};

// What all the methods' matrices have in common: weight = scale * factor * (level - zero).
struct ScaledLevels {
  enum Values { kIntegers, kFp4, kFp8 };

  std::string_view type;  // as its makers call it
  Values values = kIntegers;
  PackedGrid levels;
  ScaleGrid scales;
  std::optional<PackedGrid> zeros;  // for each block; without them, integers are centred
  float factor = 1;
  std::vector<int> input_groups;  // unless empty, each input's column of the scales
};

// The packed format that holds such integers exactly, if their groups are multiples of 32.
std::optional<WeightFormat> format_for_integers(int bits, bool centred,
                                                std::string_view scale_type);

// The grids must cover the requested shape.
std::unique_ptr<EncodedTensor> encode(ScaledLevels parts, const MatrixRequest& request);

// Pieces that several methods share.

// Stored as [blocks of outputs][blocks of inputs]. A block may be larger than the matrix.
ScaleGrid take_scales(const MatrixRequest& request, const std::string& tensor, BlockShape block);
// FP8 values under the matrix's own name.
ScaledLevels take_fp8(const MatrixRequest& request, const std::string& scales, BlockShape block);
// Two FP4 values to a byte, with a scale for each `group` of them.
ScaledLevels take_fp4(const MatrixRequest& request, const std::string& levels, int group);
// A tensor of one finite f32 above zero.
float take_factor(const MatrixRequest& request, const std::string& tensor);

// As a side of a BlockShape.
constexpr int kWholeSide = 1 << 30;
constexpr int kNvfp4Group = 16;
constexpr int kMxGroup = 32;

}  // namespace tandem
