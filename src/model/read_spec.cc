#include "model/read_spec.h"

#include "base/error.h"
#include "checkpoint/language_model_names.h"
#include "model/find_family.h"

namespace tandem {
namespace {

void refuse_other_tasks(Config& config, bool generates) {
  for (const std::string& name :
       config.texts("architectures").value_or(std::vector<std::string>{})) {
    if (!generates && name.ends_with("Model")) continue;
    if (!name.ends_with("ForCausalLM") && !name.ends_with("ForConditionalGeneration") &&
        !name.ends_with("LMHeadModel")) {
      config.refuse("architectures", name + " does not generate text. Use a ...ForCausalLM model");
    }
  }
  if (config.flag("is_causal") == false) config.refuse("is_causal", "attention must be causal");
}

void warn_of_unused_keys(Config& config, ModelSpec& spec) {
  config.skip({"quantization_config", "compression_config", "quantization"});  // the checkpoint's
  // These are about training, bookkeeping, images or other programs. The API reads the token ids.
  config.skip({"_name_or_path",
               "_attn_implementation_autoset",
               "attention_dropout",
               "auto_map",
               "bos_token_id",
               "dtype",
               "eos_token_id",
               "image_token_id",
               "initializer_range",
               "is_llama_config",
               "model_type",
               "pad_token_id",
               "pretraining_tp",
               "torch_dtype",
               "transformers.js_config",
               "transformers_version",
               "unsloth_fixed",
               "unsloth_version",
               "use_cache",
               "video_token_id",
               "vision_config",
               "vision_end_token_id",
               "vision_start_token_id"});
  config.skip({"audio_config", "audio_token_id", "boa_token_id", "boi_token_id", "boi_token_index",
               "eoa_token_id", "eoa_token_index", "eoi_token_id", "eoi_token_index", "ignore_index",
               "image_token_index", "media_placeholder_token_id", "mm_tokens_per_image",
               "multimodal_projector_bias", "projector_hidden_act", "spatial_merge_size",
               "vision_feature_layer", "vision_soft_tokens_per_image"});
  for (const std::string& key : config.unused_keys()) {
    spec.warnings.push_back(fmt::format(
        "config.json: {} is no setting of a {} model, and is ignored", key, spec.family));
  }
}

void add_adapter(const AdapterSource& source, const Checkpoint& model, ModelSpec& spec) {
  const Adapter adapter(source, model);
  AdapterSpec& added = spec.adapters.emplace_back(AdapterSpec{source, adapter.context_length()});
  if (added.context > spec.max_positions) {
    if (!spec.has_rope)
      fail("adapter {}: context_length cannot stretch a model without RoPE", source.name);
    if (!spec.rope_stretches)
      fail("adapter {}: context_length cannot stretch a RoPE that turns a part of each head",
           source.name);
    if (spec.score_factor != 1) {
      fail("adapter {}: context_length cannot stretch a model whose YaRN scales its scores",
           source.name);
    }
    added.rope_scaling = {static_cast<double>(divide_up(*added.context, spec.max_positions))};
  }
  for (const TensorSource::Shape& shape : adapter.shapes()) {
    if (shape.size() == 2)
      added.padded_weights += round_up(shape[0], kPanel) * round_up(shape[1], kGroup);
  }
  for (const std::string& key : adapter.unknown_keys()) {
    spec.warnings.push_back(
        fmt::format("adapter {}: {} is no setting of LoRA, and is ignored", source.name, key));
  }
}

}  // namespace

ModelSpec read_model_spec(const Checkpoint& checkpoint, const SpecOptions& options) {
  Config outer = checkpoint.config();
  const std::optional<Quantization> quantization = checkpoint.quantization();
  const Family& family = find_family(outer);
  refuse_other_tasks(outer, options.generates);
  std::optional<Config> inner = family.multimodal ? outer.section("text_config") : std::nullopt;
  Config& config = inner ? *inner : outer;

  ModelSpec spec = family.read(config, options);
  spec.family = family.model_type;
  if (!spec.has_rope && (options.rope.type || options.rope.factor || options.rope.original_length))
    fail("this {} model has no RoPE. Leave out the flags that scale it", spec.family);
  if (!spec.rope_stretches && (options.rope.type || options.rope.factor)) {
    fail(
        "this model's RoPE turns a part of each head, and cannot be scaled. Leave out "
        "--rope-scaling and --rope-factor");
  }
  if (family.multimodal) {
    spec.idle_tensors.insert(spec.idle_tensors.end(), std::begin(kPerceptionNames),
                             std::end(kPerceptionNames));
  }
  if (quantization) spec.quantized = {*quantization, checkpoint};
  spec.tied_embeddings |= outer.flag("tie_word_embeddings").value_or(false);
  if (outer.integer("medusa_num_heads")) spec.idle_tensors.emplace_back("medusa_head.");
  outer.skip({"medusa_num_layers", "base_model_name_or_path"});
  warn_of_unused_keys(outer, spec);
  if (inner) warn_of_unused_keys(*inner, spec);
  for (const AdapterSource& source : options.adapters) add_adapter(source, checkpoint, spec);
  return spec;
}

ModelSpec without_lost_mtp(ModelSpec model, const Checkpoint& checkpoint) {
  if (!model.mtp) return model;
  try {
    const auto tensors = checkpoint.open_tensors();
    if (!tensors->contains_prefix(model.mtp->projection + ".")) model.mtp.reset();
    return model;
  } catch (const Error&) {
    return model;
  }
}

}  // namespace tandem
