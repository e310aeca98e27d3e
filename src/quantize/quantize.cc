#include "quantize/quantize.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "checkpoint/quantized/tandem.h"
#include "checkpoint/safetensors.h"
#include "model/model.h"
#include "model/read_spec.h"
#include "ops/counting_backend.h"
#include "quantize/calibrated_rounding.h"
#include "quantize/calibration.h"
#include "quantize/shard_writer.h"

namespace tandem {
namespace {

// Rounds the tensors of one part of a model after another, and writes a shard for each.
class Quantizer {
 public:
  Quantizer(Cpu& cpu, const Checkpoint& checkpoint, const ModelSpec& spec,
            const std::filesystem::path& out)
      : cpu_(cpu),
        spec_(spec),
        source_(checkpoint.path()),
        shards_(out, static_cast<int>(spec.layers.size()) + 1) {
    source_.keep_only(any_tensor);
  }

  void round(std::span<const Calibration::Linear> linears, const CalibratedRounding& rounding) {
    for (const auto& [name, first_row, rows, format] : linears) {
      const StoredTensor whole = source_.take(name, source_.shape_of(name));
      const std::size_t row_bytes = level_layout(format).bytes(divide_up(whole.columns, kGroup));
      Rounded& rounded =
          rounded_.try_emplace(name, Rounded{format, row_bytes, whole.rows}).first->second;
      if (format != rounded.format) continue;
      rounded.bytes.resize(whole.rows * row_bytes);
      rounding.round(cpu_, whole.slice_rows(first_row, rows), format,
                     std::span(rounded.bytes).subspan(first_row * row_bytes));
      rounded.rows_left -= rows;
    }
  }

  void round_ends(InputMoments head_inputs) {
    CountingBackend unused;
    const WeightLoader root(&source_, {}, unused, WeightFormat::kMixed);
    const auto round_whole = [&](const StoredLinear& linear, const CalibratedRounding& rounding) {
      const Calibration::Linear all{std::string(linear.weight.name), 0, linear.weight.rows,
                                    linear.mixed_format()};
      round({&all, 1}, rounding);
    };
    const StoredTensor head = find_head(root, spec_);
    const StoredTensor embedding = find_embedding(root, spec_);
    if (embedding.name != head.name) round_whole({embedding}, {});
    round_whole({.weight = head, .role = LinearRole::kSensitive}, {cpu_, std::move(head_inputs)});
  }

  // A tensor that has not been rounded in all of its rows, and in one format, stays as it is.
  void write(const ModelPart& part) {
    std::vector<ShardWriter::Entry> entries;
    for (const std::string& name : source_.names()) {
      if (!is_in_shard(part, name)) continue;
      TensorSource::Shape shape = source_.shape_of(name);
      const auto found = rounded_.find(name);
      if (found == rounded_.end() || found->second.rows_left != 0) {
        entries.push_back(
            {name, std::string(source_.type_of(name)), shape, source_.bytes_of(name)});
        continue;
      }
      const Rounded& rounded = found->second;
      shape.back() = static_cast<std::int64_t>(rounded.row_bytes);
      entries.push_back({packed_name(name, rounded.format), "U8", shape, rounded.bytes});
    }
    shards_.write_shard(entries);
    std::erase_if(rounded_, [&](const auto& each) { return is_in_shard(part, each.first); });
  }

  std::int64_t bytes() const { return shards_.bytes(); }

 private:
  struct Rounded {
    WeightFormat format;
    std::size_t row_bytes;
    int rows_left;
    std::vector<std::byte> bytes;
  };

  // The last shard also has what the model does not run, such as an MTP layer.
  bool is_in_shard(const ModelPart& part, const std::string& name) const {
    return part.ends ? !ModelPart{LayerRange::all(spec_)}.holds(spec_, name)
                     : part.holds(spec_, name);
  }

  Cpu& cpu_;
  const ModelSpec& spec_;
  Safetensors source_;
  ShardWriter shards_;
  std::map<std::string, Rounded> rounded_;
};

void write_documents(const Checkpoint& checkpoint, const std::filesystem::path& out) {
  const auto copy = [&](const char* name) {
    const std::optional<Document> document = checkpoint.document(name);
    if (!document) return;
    std::filesystem::create_directories((out / name).parent_path());
    write_whole_file(out / name, document->text);
  };
  std::ranges::for_each(kTokenizerFiles, copy);
  for (const char* name : {"tokenizer_config.json", "special_tokens_map.json",
                           "chat_template.jinja", "additional_chat_templates/tool_use.jinja",
                           "chat_template.json", "generation_config.json", "LICENSE"})
    copy(name);
  Json config = checkpoint.document("config.json").value().json();
  config["quantization_config"] = {{"quant_method", "tandem"},
                                   {"tandem_format", kTandemFormatVersion}};
  write_whole_file(out / "config.json", config.dump(2) + "\n");
}

}  // namespace

void require_quantizable(const Checkpoint& checkpoint) {
  if (!std::filesystem::exists(checkpoint.path() / "config.json") || checkpoint.quantization() ||
      checkpoint.config().is_active("quantization_config")) {
    fail(
        "only safetensors in f32, f16 or bf16 can be quantized. Give the model that {} was made "
        "from",
        checkpoint.path().string());
  }
}

std::int64_t write_quantized(Cpu& cpu, const Checkpoint& checkpoint, const Samples& samples,
                             const std::filesystem::path& out) {
  const ModelSpec spec = read_model_spec(checkpoint);
  const int layers = static_cast<int>(spec.layers.size());
  Quantizer quantizer(cpu, checkpoint, spec, out);
  LayerwisePass pass(cpu, checkpoint, spec, Formats::of(Precision::kInt8), samples);
  Calibration calibration(cpu);
  const double start = steady_seconds();
  for (const LayerRange range : smallest_stages(spec)) {
    pass.run_layers(range);
    for (auto& [linears, moments] : calibration.take())
      quantizer.round(linears, {cpu, std::move(moments)});
    for (int layer = range.first; layer < range.end; ++layer) quantizer.write({{layer, layer + 1}});
    log_info("quantized layer {} of {}; about {:.0f} s are left", range.end, layers,
             (steady_seconds() - start) / range.end * (layers - range.end + 1));
  }
  InputMoments head_inputs(spec.hidden_size, true);
  for (int first = 0; first < pass.rows(); first += Model::kLogitRows)
    head_inputs.add(cpu, pass.head_inputs(first, std::min(Model::kLogitRows, pass.rows() - first)));
  quantizer.round_ends(std::move(head_inputs));
  quantizer.write({.ends = true});
  write_documents(checkpoint, out);
  return quantizer.bytes();
}

}  // namespace tandem
