// MXFP4 as transformers stores it: NAME_blocks has 16 bytes for each exponent in NAME_scales.

#include "checkpoint/quantized/method.h"
#include "checkpoint/quantized/scaled_levels.h"

namespace tandem {
namespace {

class Mxfp4Reader final : public MatrixReader {
 public:
  bool holds(const Safetensors& tensors, const std::string& name) const override {
    return tensors.contains(name + "_blocks");
  }

  std::unique_ptr<EncodedTensor> read(const MatrixRequest& request) const override {
    const int rows = request.rows;
    const int groups = divide_up(request.columns, kMxGroup);
    const RawTensor blocks =
        request.take(request.name + "_blocks", {"U8"}, {rows, groups, kMxGroup / 2});
    const RawTensor scales =
        request.take(request.name + "_scales", {"U8", "F8_E8M0"}, {rows, groups});
    return encode({"MXFP4",
                   ScaledLevels::kFp4,
                   PackedGrid::by_lines(blocks, 4, rows, true),
                   {scales, {1, kMxGroup}}},
                  request);
  }
};

}  // namespace

QuantMethod read_mxfp4(Config& /*settings*/) {
  return {Quantization{"MXFP4", WeightFormat::kMxfp4}, std::make_unique<Mxfp4Reader>()};
}

}  // namespace tandem
