#include "checkpoint/quantization_config.h"

#include "base/error.h"

namespace tandem {
namespace {

BlockShape read_f8_block(Config& section) {
  if (section.text("fmt").value_or("e4m3") != "e4m3")
    section.refuse("fmt", "only e4m3 is supported");
  if (!section.mentions("weight_block_size")) return {128, 128};
  const std::vector<int> sizes = section.integers("weight_block_size", 1);
  if (sizes.size() != 2) {
    section.refuse("weight_block_size", "FP8 is read only with a scale for each block of a matrix");
  }
  return {sizes[0], sizes[1]};
}

}  // namespace

std::optional<BlockShape> read_quantization(Config& config) {
  for (const std::string_view key : {"quantization_config", "quantization"}) {
    if (auto section = config.section(key)) {
      const std::string method = section->text("quant_method").value_or("no method named");
      if (method == "fp8") return read_f8_block(*section);
      fail(
          "this checkpoint is already quantized ({}: {}), which Tandem does not read. Use the "
          "unquantized checkpoint that it was made from; --precision int8 or int4 quantizes that "
          "as it loads",
          key, method);
    }
  }
  return std::nullopt;
}

}  // namespace tandem
