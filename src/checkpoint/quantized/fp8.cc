// FP8 with a scale for each block, which a StoredTensor holds by itself, or one for each matrix.

#include "checkpoint/quantized/method.h"
#include "checkpoint/quantized/scaled_levels.h"

namespace tandem {
namespace {

class WholeFp8Reader final : public MatrixReader {
 public:
  explicit WholeFp8Reader(std::string suffix) : suffix_(std::move(suffix)) {}

  bool holds(const Safetensors& tensors, const std::string& name) const override {
    return tensors.contains(name + "_scale") || tensors.contains(name + suffix_);
  }

  std::unique_ptr<EncodedTensor> read(const MatrixRequest& request) const override {
    const std::string usual = request.name + "_scale";
    const std::string scale = request.tensors.contains(usual) ? usual : request.name + suffix_;
    return encode(take_fp8(request, scale, {kWholeSide, kWholeSide}), request);
  }

 private:
  std::string suffix_;  // another that a matrix's one scale may have
};

}  // namespace

QuantMethod read_fp8(Config& settings) {
  if (settings.text("fmt").value_or("e4m3") != "e4m3")
    settings.refuse("fmt", "only e4m3 is supported");
  if (!settings.mentions("weight_block_size"))
    return {.reader = std::make_unique<WholeFp8Reader>("_scale"), .f8_block = BlockShape{128, 128}};
  const std::vector<int> sizes = settings.integers("weight_block_size", 1);
  if (sizes.empty()) return {.reader = std::make_unique<WholeFp8Reader>("_scale_inv")};
  if (sizes.size() != 2) settings.refuse("weight_block_size", "it must list rows and columns");
  return {.f8_block = BlockShape{sizes[0], sizes[1]}};
}

}  // namespace tandem
