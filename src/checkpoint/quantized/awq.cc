// AutoAWQ's "gemm" layout: inputs by outputs, with eight outputs to a word.

#include <cctype>

#include "checkpoint/quantized/method.h"
#include "checkpoint/quantized/scaled_levels.h"

namespace tandem {
namespace {

class AwqReader final : public MatrixReader {
 public:
  explicit AwqReader(int group_size) : group_size_(group_size) {}

  bool holds(const Safetensors& tensors, const std::string& name) const override {
    return tensors.contains(beside_weight(name, "qweight"));
  }

  std::unique_ptr<EncodedTensor> read(const MatrixRequest& request) const override {
    const int groups = divide_up(request.columns, group_size_);
    const auto take_nibbles = [&](std::string_view leaf, int lines) {
      const RawTensor words = request.take(beside_weight(request.name, leaf), {"I32"},
                                           {lines, divide_up(request.rows, 8)});
      PackedGrid grid = PackedGrid::by_lines(words, 4, lines, false);
      grid.evens_first = true;
      return grid;
    };
    return encode({.type = "AWQ",
                   .levels = take_nibbles("qweight", request.columns),
                   .scales = {request.take(beside_weight(request.name, "scales"),
                                           {"F16", "BF16", "F32"}, {groups, request.rows}),
                              {1, group_size_},
                              true},
                   .zeros = take_nibbles("qzeros", groups)},
                  request);
  }

 private:
  int group_size_;
};

}  // namespace

QuantMethod read_awq(Config& settings) {
  for (const char* key : {"version", "format", "checkpoint_format"}) {
    std::string layout = settings.text(key).value_or("gemm");
    for (char& letter : layout) letter = std::tolower(static_cast<unsigned char>(letter));
    if (layout != "gemm")
      settings.refuse(key, "only gemm is read. Use a checkpoint in that layout");
  }
  if (settings.text("backend") == "llm-awq")
    settings.refuse("backend", "only AutoAWQ's gemm layout is read. Use a checkpoint in that");
  if (settings.integer("bits").value_or(4) != 4) settings.refuse("bits", "AWQ must have 4");
  const int group_size = settings.integer("group_size", -1).value_or(128);
  return {Quantization{"AWQ", WeightFormat::kZeroPointF16},
          std::make_unique<AwqReader>(group_size > 0 ? group_size : kWholeSide)};
}

}  // namespace tandem
