// NVIDIA's Model Optimizer. Levels keep the matrix's name, and their type tells FP8 from NVFP4.

#include <algorithm>

#include "checkpoint/quantized/method.h"
#include "checkpoint/quantized/scaled_levels.h"

namespace tandem {
namespace {

class ModelOptReader final : public MatrixReader {
 public:
  bool holds(const Safetensors& tensors, const std::string& name) const override {
    return tensors.contains(name + "_scale");
  }

  std::unique_ptr<EncodedTensor> read(const MatrixRequest& request) const override {
    const std::string scales = request.name + "_scale";
    if (request.tensors.type_of(request.name) == "U8") {
      ScaledLevels parts = take_fp4(request, request.name, kNvfp4Group);
      parts.factor = take_factor(request, scales + "_2");
      return encode(std::move(parts), request);
    }
    const MatrixRequest::Shape shape = request.shape_of(scales);
    const bool by_channel = !shape.empty() && shape.front() > 1;
    return encode(take_fp8(request, scales, {by_channel ? 1 : kWholeSide, kWholeSide}), request);
  }
};

}  // namespace

QuantMethod read_modelopt(Config& settings) {
  std::optional<Config> inner = settings.section("quantization");
  Config& own = inner ? *inner : settings;
  const std::optional<std::string> algorithm = own.text("quant_algo");
  if (!algorithm) return {};  // only the KV cache has scales
  constexpr std::string_view kAlgorithms[] = {"FP8", "FP8_PER_CHANNEL_PER_TOKEN", "NVFP4",
                                              "W4A16_NVFP4", "MIXED_PRECISION"};
  if (std::ranges::count(kAlgorithms, *algorithm) == 0)
    own.refuse("quant_algo", "only FP8 and NVFP4 are read. Use a checkpoint with one of those");
  return {Quantization{*algorithm,
                       algorithm->ends_with("NVFP4") ? WeightFormat::kNvfp4 : WeightFormat::kInt8},
          std::make_unique<ModelOptReader>()};
}

}  // namespace tandem
