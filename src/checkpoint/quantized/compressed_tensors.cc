// The files of compressed-tensors, which llmcompressor writes. A config lists schemes, and which
// modules have each. The tensors' types and shapes tell that too, without patterns to match.

#include <algorithm>

#include "base/error.h"
#include "checkpoint/quantized/method.h"
#include "checkpoint/quantized/scaled_levels.h"

namespace tandem {
namespace {

struct WeightScheme {
  std::string name;
  bool floats = false;
  int bits = 0;
  bool symmetric = true;
  bool reordered = false;
  BlockShape block;

  bool is_fp4() const { return floats && bits == 4; }
  int words(int values) const { return divide_up(std::int64_t{values} * bits, 32); }

  WeightFormat usual_format() const {
    if (is_fp4()) return block.columns == kNvfp4Group ? WeightFormat::kNvfp4 : WeightFormat::kMxfp4;
    if (floats || block.columns % kGroup != 0) return WeightFormat::kInt8;
    return format_for_integers(bits, symmetric, "BF16").value_or(WeightFormat::kInt8);
  }

  bool fits(const MatrixRequest& request) const {
    const std::string packed = request.name + "_packed";
    const bool is_packed = request.tensors.contains(packed);
    const std::string_view type = request.tensors.type_of(is_packed ? packed : request.name);
    if (floats ? type != (is_fp4() ? "U8" : "F8_E4M3") : type != (is_packed ? "I32" : "I8"))
      return false;
    if (type == "I32" &&
        request.shape_of(packed) != MatrixRequest::Shape{request.rows, words(request.columns)}) {
      return false;
    }
    MatrixRequest::Shape scales = request.shape_of(request.name + "_scale");
    scales.resize(2, 1);
    return scales[0] == divide_up(request.rows, block.rows) &&
           scales[1] == divide_up(request.columns, block.columns) &&
           (symmetric || request.tensors.contains(request.name + "_zero_point"));
  }

  // Whether it cuts the matrix into the same blocks.
  bool cuts_like(const WeightScheme& other, const MatrixRequest& request) const {
    return std::min(block.rows, request.rows) == std::min(other.block.rows, request.rows) &&
           std::min(block.columns, request.columns) ==
               std::min(other.block.columns, request.columns);
  }
};

PackedGrid take_zero_points(const MatrixRequest& request, const WeightScheme& scheme,
                            bool is_packed) {
  const std::string name = request.name + "_zero_point";
  const int bands = divide_up(request.rows, scheme.block.rows);
  const int groups = divide_up(request.columns, scheme.block.columns);
  if (is_packed) {
    const RawTensor words = request.take(name, {"I32"}, {scheme.words(bands), groups});
    return PackedGrid::by_words(words, scheme.bits, groups, false);
  }
  const RawTensor bytes = groups == 1 ? request.take_list(name, {"I8"}, bands)
                                      : request.take(name, {"I8"}, {bands, groups});
  PackedGrid zeros = PackedGrid::by_lines(bytes, 8, bands, true);
  zeros.is_signed = true;
  return zeros;
}

ScaledLevels take_integers(const MatrixRequest& request, const WeightScheme& scheme) {
  const std::string& name = request.name;
  const bool is_packed = request.tensors.contains(name + "_packed");
  const RawTensor levels = is_packed ? request.take(name + "_packed", {"I32"},
                                                    {request.rows, scheme.words(request.columns)})
                                     : request.take(name, {"I8"}, {request.rows, request.columns});
  ScaledLevels parts{
      .type = "compressed-tensors",
      .levels = PackedGrid::by_lines(levels, is_packed ? scheme.bits : 8, request.rows, true),
      .scales = take_scales(request, name + "_scale", scheme.block),
      .input_groups = request.take_input_groups(name + "_g_idx",
                                                divide_up(request.columns, scheme.block.columns))};
  parts.levels.is_signed = !is_packed;
  if (scheme.reordered && parts.input_groups.empty())
    fail("the checkpoint lacks the groups of its inputs, in {}_g_idx. Download it again", name);
  if (!scheme.symmetric) {
    const bool in_bytes =
        parts.levels.bits == 8 && request.tensors.type_of(name + "_zero_point") == "I8";
    parts.zeros = take_zero_points(request, scheme, is_packed && !in_bytes);
  }
  return parts;
}

class CompressedTensorsReader final : public MatrixReader {
 public:
  explicit CompressedTensorsReader(std::vector<WeightScheme> schemes)
      : schemes_(std::move(schemes)) {
    // A matrix with zero points fits a symmetric scheme too.
    std::ranges::sort(schemes_, {}, &WeightScheme::symmetric);
  }

  bool holds(const Safetensors& tensors, const std::string& name) const override {
    return tensors.contains(name + "_scale");
  }

  std::unique_ptr<EncodedTensor> read(const MatrixRequest& request) const override {
    const std::string& name = request.name;
    const WeightScheme& scheme = scheme_of(request);
    request.tensors.skip_one(name + "_shape");
    // Older versions store a symmetric scheme's zero points too.
    if (scheme.symmetric) request.skip_if_blank(name + "_zero_point");
    if (!scheme.floats) return encode(take_integers(request, scheme), request);
    if (!scheme.is_fp4()) return encode(take_fp8(request, name + "_scale", scheme.block), request);
    ScaledLevels parts = take_fp4(request, name + "_packed", scheme.block.columns);
    if (scheme.block.columns == kNvfp4Group)
      parts.factor = 1 / take_factor(request, name + "_global_scale");
    return encode(std::move(parts), request);
  }

 private:
  // If none fits, reading by the first one says what is amiss.
  const WeightScheme& scheme_of(const MatrixRequest& request) const {
    const WeightScheme* found = nullptr;
    for (const WeightScheme& scheme : schemes_) {
      if (!scheme.fits(request)) continue;
      if (found == nullptr) found = &scheme;
      if (!scheme.cuts_like(*found, request)) {
        fail("tensor {} fits config_groups with different group sizes. Quantize with one of them",
             request.name);
      }
    }
    return found != nullptr ? *found : schemes_.front();
  }

  std::vector<WeightScheme> schemes_;
};

BlockShape read_strategy(Config& weights) {
  const int group_size = weights.integer("group_size", -1).value_or(0);
  const std::string strategy =
      weights.text("strategy")
          .value_or(group_size > 0 ? "group" : (group_size < 0 ? "channel" : "tensor"));
  if (strategy == "tensor") return {kWholeSide, kWholeSide};
  if (strategy == "channel") return {1, kWholeSide};
  if (strategy == "group" || strategy == "tensor_group")
    return {1, weights.required_integer("group_size")};
  if (strategy != "block")
    weights.refuse("strategy", "it must be tensor, channel, group, tensor_group or block");
  const std::vector<int> sides = weights.integers("block_structure", 1);
  if (sides.size() != 2) weights.refuse("block_structure", "it must list rows and columns");
  return {sides[0], sides[1]};
}

WeightScheme read_scheme(Config& weights, int activation_bits) {
  const std::string type = weights.text("type").value_or("int");
  if (type != "int" && type != "float")
    weights.refuse("type", "only int and float are read. Use another checkpoint");
  const std::string order = weights.is_text("actorder") ? *weights.text("actorder") : "";
  WeightScheme scheme{.floats = type == "float",
                      .bits = weights.integer("num_bits").value_or(8),
                      .symmetric = weights.flag("symmetric").value_or(true),
                      .reordered = order == "group" || order == "dynamic",
                      .block = read_strategy(weights)};
  if (scheme.floats ? scheme.bits != 4 && scheme.bits != 8 : scheme.bits < 2 || scheme.bits > 8) {
    weights.refuse("num_bits",
                   "integers are read with 2 to 8, and floats with 4 or 8. Use another checkpoint");
  }
  if (scheme.floats && !scheme.symmetric) weights.refuse("symmetric", "floats must be symmetric");
  if (scheme.is_fp4()) {
    if (scheme.block.rows != 1 ||
        (scheme.block.columns != kNvfp4Group && scheme.block.columns != kMxGroup)) {
      weights.refuse("group_size", "it must be 16 for NVFP4, or 32 for MXFP4");
    }
    scheme.name = format_name(scheme.usual_format());
  } else {
    scheme.name = scheme.floats ? "FP8" : fmt::format("W{}A{}", scheme.bits, activation_bits);
  }
  return scheme;
}

void refuse_other_layouts(Config& settings) {
  constexpr std::string_view kLayouts[] = {
      "dense",           "int-quantized",        "float-quantized",
      "naive-quantized", "pack-quantized",       "mixed-precision",
      "mxfp8-quantized", "nvfp4-pack-quantized", "mxfp4-pack-quantized"};
  if (std::ranges::count(kLayouts, settings.text("format").value_or("dense")) == 0)
    settings.refuse("format", "that layout is not read. Use another checkpoint");
}

}  // namespace

QuantMethod read_compressed_tensors(Config& settings) {
  refuse_other_layouts(settings);
  if (settings.is_active("transform_config"))
    settings.refuse("transform_config", "transforms are not supported. Use another checkpoint");
  if (auto sparsity = settings.section("sparsity_config")) refuse_other_layouts(*sparsity);
  std::vector<WeightScheme> schemes;
  std::optional<Config> groups = settings.section("config_groups");
  for (const std::string& key : groups ? groups->keys() : std::vector<std::string>()) {
    std::optional<Config> group = groups->section(key);
    std::optional<Config> weights = group ? group->section("weights") : std::nullopt;
    if (!weights) continue;
    refuse_other_layouts(*group);
    std::optional<Config> inputs = group->section("input_activations");
    schemes.push_back(read_scheme(*weights, inputs ? inputs->integer("num_bits").value_or(8) : 16));
  }
  if (schemes.empty()) return {};
  Quantization all{schemes.front().name, schemes.front().usual_format()};
  for (const WeightScheme& scheme : schemes) {
    if (all.name.find(scheme.name) == std::string::npos) all.name += "+" + scheme.name;
  }
  return {all, std::make_unique<CompressedTensorsReader>(std::move(schemes))};
}

}  // namespace tandem
