// Inkling's experts, of which its config says nothing: NVFP4 if they have a largest value, and
// otherwise MXFP8.

#include <algorithm>

#include "base/error.h"
#include "checkpoint/quantized/method.h"
#include "checkpoint/quantized/scaled_levels.h"

namespace tandem {
namespace {

class InklingReader final : public MatrixReader {
 public:
  bool holds(const Safetensors& tensors, const std::string& name) const override {
    return tensors.contains(name + "_scale");
  }

  std::unique_ptr<EncodedTensor> read(const MatrixRequest& request) const override {
    const std::string& name = request.name;
    if (!request.tensors.contains(name + "_amax"))
      return encode(take_fp8(request, name + "_scale", {1, kMxGroup}), request);
    ScaledLevels parts = take_fp4(request, name, kNvfp4Group);
    // The experts may share this one.
    const std::string denominator = name + "_outer_scale_denominator";
    const TensorSource::Shape shape = request.tensors.shape_of(denominator);
    MatrixRequest of_divisor = request;
    if (shape.empty() || shape.front() != request.stack_size) {
      of_divisor.stack_size.reset();
      of_divisor.index = 0;
    }
    parts.factor = take_factor(request, name + "_amax") / take_factor(of_divisor, denominator);
    return encode(std::move(parts), request);
  }
};

}  // namespace

std::optional<QuantMethod> find_inkling_method(const std::filesystem::path& folder) {
  try {
    const std::vector<std::string> names = Safetensors(folder).names();
    if (std::ranges::none_of(
            names, [](const std::string& name) { return name.ends_with("_weight_scale"); }))
      return std::nullopt;
  } catch (const Error&) {
    return std::nullopt;  // the weights have yet to come
  }
  return QuantMethod{Quantization{"NVFP4 and MXFP8", WeightFormat::kNvfp4},
                     std::make_unique<InklingReader>()};
}

}  // namespace tandem
