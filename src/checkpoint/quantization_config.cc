#include "checkpoint/quantization_config.h"

#include "base/error.h"
#include "base/log.h"

namespace tandem {
namespace {

struct KnownMethod {
  std::string_view name;
  QuantMethod (*read)(Config& settings);
};

constexpr KnownMethod kKnownMethods[] = {
    {"awq", read_awq},           {"compressed-tensors", read_compressed_tensors},
    {"fp8", read_fp8},           {"gptq", read_gptq},
    {"modelopt", read_modelopt}, {"mxfp4", read_mxfp4},
    {"tandem", read_tandem}};

// Older exports of the Model Optimizer say nothing in config.json.
constexpr const char* kModelOptFile = "hf_quant_config.json";

QuantMethod read_named_method(Config& settings, std::string_view key) {
  const std::string name =
      settings.text("quant_method")
          .value_or(settings.mentions("quant_algo") ? "modelopt" : "no method named");
  std::string known;
  for (const KnownMethod& method : kKnownMethods) {
    if (method.name == name) return method.read(settings);
    known += fmt::format("{}{}", known.empty() ? "" : ", ", method.name);
  }
  fail(
      "this checkpoint is already quantized ({}: {}), which Tandem does not read. Use one by "
      "{}, or the unquantized checkpoint that it was made from; --precision int8 or int4 "
      "quantizes that as it loads",
      key, printable(name), known);
}

}  // namespace

std::optional<QuantMethod> read_quant_method(const std::filesystem::path& folder) {
  Config config(folder);
  // compressed-tensors once wrote the second. A model that also sees may have them with its text's.
  std::optional<Config> text = config.section("text_config");
  for (const std::string_view key : {"quantization_config", "compression_config", "quantization"}) {
    std::optional<Config> settings = config.section(key);
    if (!settings && text) settings = text->section(key);
    if (settings) return read_named_method(*settings, key);
  }
  if (config.is_text("model_type") && config.text("model_type")->starts_with("inkling2"))
    return find_inkling_method(folder);
  if (!std::filesystem::exists(folder / kModelOptFile)) return std::nullopt;
  Config settings(folder, kModelOptFile);
  return read_modelopt(settings);
}

}  // namespace tandem
