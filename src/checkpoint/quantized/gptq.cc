// AutoGPTQ's and GPTQModel's layout: words of consecutive inputs, by outputs.

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "checkpoint/quantized/method.h"
#include "checkpoint/quantized/scaled_levels.h"

namespace tandem {
namespace {

bool every_word_is(std::span<const std::byte> bytes, std::uint32_t word) {
  return std::memcmp(bytes.data(), &word, sizeof word) == 0 &&
         std::memcmp(bytes.data(), bytes.data() + sizeof word, bytes.size() - sizeof word) == 0;
}

class GptqReader final : public MatrixReader {
 public:
  struct Settings {
    int bits = 0;
    int group_size = 0;
    bool zeros_less_one = true;
    bool reordered = false;
    bool varies = false;  // by module
  };

  explicit GptqReader(const Settings& settings) : settings_(settings) {}

  bool holds(const Safetensors& tensors, const std::string& name) const override {
    return tensors.contains(beside_weight(name, "qweight"));
  }

  std::unique_ptr<EncodedTensor> read(const MatrixRequest& request) const override {
    const auto named = [&](std::string_view leaf) { return beside_weight(request.name, leaf); };
    const auto words = [](int values, int bits) { return divide_up(values, 32 / bits); };
    const int rows = request.rows;
    int bits = settings_.bits;
    int groups = divide_up(request.columns, settings_.group_size);
    const bool has_groups = request.tensors.contains(named("g_idx"));
    if (settings_.varies && has_groups) {
      const MatrixRequest::Shape scales = request.shape_of(named("scales"));
      if (!scales.empty()) groups = std::clamp<std::int64_t>(scales.front(), 1, request.columns);
      const MatrixRequest::Shape wide{words(request.columns, 8), rows};
      bits = request.shape_of(named("qweight")) == wide ? 8 : 4;
    }
    const RawTensor levels =
        request.take(named("qweight"), {"I32"}, {words(request.columns, bits), rows});
    ScaledLevels parts{
        .type = "GPTQ",
        .levels = PackedGrid::by_words(levels, bits, rows, true),
        .scales = {request.take(named("scales"), {"F16", "BF16", "F32"}, {groups, rows}),
                   {1, settings_.group_size},
                   true},
        .input_groups = request.take_input_groups(named("g_idx"), groups)};
    const bool usual_groups = groups == divide_up(request.columns, settings_.group_size);
    if (parts.input_groups.empty() && (settings_.reordered || !usual_groups)) {
      fail("the checkpoint lacks the groups of its inputs, in {}. Download it again",
           named("g_idx"));
    }

    // The first format takes 1 from each zero by subtracting from whole words, so a zero of 0
    // borrows from its neighbour. Adding to whole words undoes that.
    const std::uint32_t ones = bits == 4 ? 0x11111111 : 0x01010101;
    const RawTensor zeros = request.take(named("qzeros"), {"I32"}, {groups, words(rows, bits)});
    const std::uint32_t addend = settings_.zeros_less_one ? ones : 0;
    if (!every_word_is(zeros.bytes, (ones << (bits - 1)) - addend)) {
      parts.zeros = PackedGrid::by_lines(zeros, bits, groups, false);
      parts.zeros->word_addend = addend;
    }
    zeros.file->release(zeros.bytes);
    // AutoGPTQ gives each linear a bias, of zeros where the model has none.
    request.skip_if_blank(named("bias"));
    return encode(std::move(parts), request);
  }

 private:
  Settings settings_;
};

}  // namespace

QuantMethod read_gptq(Config& settings) {
  const char* layout_key = settings.is_text("checkpoint_format") ? "checkpoint_format" : "format";
  const std::string layout = settings.text(layout_key).value_or("gptq");
  const char* remedy = "only gptq and gptq_v2 are read. Use a checkpoint in one of those layouts";
  if (layout != "gptq" && layout != "gptq_v2") settings.refuse(layout_key, remedy);
  if (settings.is_active("is_marlin_format")) settings.refuse("is_marlin_format", remedy);
  if (settings.is_active("rotation"))
    settings.refuse("rotation", "rotated activations are not supported. Use another checkpoint");
  const int bits = settings.required_integer("bits");
  if (bits != 4 && bits != 8)
    settings.refuse("bits", "GPTQ is read with 4 or 8. Use such a checkpoint");
  const int group_size = settings.integer("group_size", -1).value_or(128);
  const bool centred = settings.flag("sym").value_or(true);
  return {Quantization{fmt::format("GPTQ-Int{}", bits),
                       format_for_integers(bits, centred, "F16").value_or(WeightFormat::kInt8)},
          std::make_unique<GptqReader>(
              GptqReader::Settings{.bits = bits,
                                   .group_size = group_size > 0 ? group_size : kWholeSide,
                                   .zeros_less_one = layout == "gptq",
                                   .reordered = settings.is_active("desc_act") && group_size > 0 &&
                                                !settings.is_active("static_groups"),
                                   .varies = settings.is_active("dynamic")})};
}

}  // namespace tandem
