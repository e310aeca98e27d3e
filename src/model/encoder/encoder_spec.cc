// Reads what sentence-transformers adds to a model: its modules, prompts and limit.

#include "model/encoder/encoder_spec.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "checkpoint/encoder_files.h"
#include "model/encoder/encoder_body.h"
#include "model/families/decoder.h"

namespace tandem {
namespace {

struct PoolingName {
  Pooling pooling;
  std::string_view name;
  std::string_view old_key;
};

// In the order in which the old keys put them side by side.
constexpr PoolingName kPoolingNames[] = {
    {Pooling::kFirst, "cls", "pooling_mode_cls_token"},
    {Pooling::kMax, "max", "pooling_mode_max_tokens"},
    {Pooling::kMean, "mean", "pooling_mode_mean_tokens"},
    {Pooling::kSumOverRoot, "mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens"},
    {Pooling::kWeightedMean, "weightedmean", "pooling_mode_weightedmean_tokens"},
    {Pooling::kLast, "lasttoken", "pooling_mode_lasttoken"}};

Config settings_in(const Checkpoint& checkpoint, const std::string& name) {
  const std::optional<Document> document = checkpoint.document(name);
  return {document ? document->json() : Json::object(), name};
}

std::string_view class_name(std::string_view path) { return path.substr(path.rfind('.') + 1); }

// Empty for a module that is not the library's own.
std::string_view kind_of(const EncoderModule& module) {
  return module.type.starts_with("sentence_transformers.") ? class_name(module.type) : "";
}

void refuse_active(Config& config, std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) {
    if (config.is_active(key)) config.refuse(key, "that setting is not supported");
  }
}

void require_text(Config& config, std::string_view key, const std::string& expected) {
  if (config.text(key).value_or(expected) != expected) config.refuse(key, "it must be " + expected);
}

// A module may work on each token's vector instead.
void require_pooled_vector(Config& config) {
  for (const char* key : {"module_input_name", "module_output_name"})
    require_text(config, key, "sentence_embedding");
}

void read_pooling(Config config, EncoderSpec& spec) {
  constexpr std::string_view kKey = "pooling_mode";
  const std::vector<std::string> names =
      config.is_text(kKey) ? std::vector{*config.text(kKey)}
                           : config.texts(kKey).value_or(std::vector<std::string>{});
  if (names.size() > std::size(kPoolingNames)) config.refuse(kKey, "that is too many");
  for (const std::string& name : names) {
    const auto* known = std::ranges::find(kPoolingNames, name, &PoolingName::name);
    if (known == std::end(kPoolingNames)) config.refuse(kKey, "that pooling is not supported");
    spec.poolings.push_back(known->pooling);
  }
  for (const auto& [pooling, name, old_key] : kPoolingNames) {
    if (names.empty() && config.flag(old_key) == true) spec.poolings.push_back(pooling);
  }
  if (spec.poolings.empty()) spec.poolings.push_back(Pooling::kMean);
  spec.text.pools_prompt = config.flag("include_prompt").value_or(true);
}

void read_dense(Config config, const std::filesystem::path& folder, EncoderSpec& spec) {
  refuse_active(config, {"use_residual"});
  require_pooled_vector(config);
  if (config.required_integer("in_features") != spec.output_size())
    config.refuse("in_features", fmt::format("the module before it gives {}", spec.output_size()));
  DenseSpec dense{folder / "model.safetensors", "linear", read_width(config, "out_features"),
                  config.flag("bias").value_or(true)};
  const std::string function = config.text("activation_function").value_or("Tanh");
  if (class_name(function) == "Tanh") {
    dense.function = Nonlinearity::kTanh;
  } else if (class_name(function) == "GELU") {
    dense.function = Nonlinearity::kGelu;
  } else if (class_name(function) != "Identity") {
    config.refuse("activation_function", "it must be Identity, Tanh or GELU");
  }
  spec.dense.push_back(std::move(dense));
}

void read_modules(const Checkpoint& checkpoint, std::span<const EncoderModule> modules,
                  EncoderSpec& spec) {
  if (kind_of(modules.front()) != "Transformer" || !modules.front().folder.empty()) {
    fail("{}: the first module is {}, and must be a Transformer in the model's own folder",
         kModulesFile, modules.front().type);
  }
  for (const EncoderModule& module : modules.subspan(1)) {
    const std::string_view kind = kind_of(module);
    const bool takes_vector = !spec.reranks && !spec.poolings.empty() && !spec.unit_length;
    const auto settings = [&] {
      const std::string name = std::filesystem::path(module.folder) / "config.json";
      if (kind != "Normalize" && !checkpoint.document(name))
        fail("{} lacks {}", checkpoint.path().string(), name);
      return settings_in(checkpoint, name);
    };
    if (kind == "Pooling" && spec.poolings.empty()) {
      read_pooling(settings(), spec);
    } else if (kind == "Dense" && takes_vector) {
      read_dense(settings(), checkpoint.path() / module.folder, spec);
    } else if (kind == "Normalize" && takes_vector) {
      Config config = settings();
      require_pooled_vector(config);
      spec.unit_length = true;
    } else {
      fail(
          "{}: the module {} is not supported there. An embedder has Pooling, any Dense modules, "
          "and perhaps Normalize; a reranker has none",
          kModulesFile, module.type);
    }
  }
  if (spec.poolings.empty()) fail("{} has no Pooling module", kModulesFile);
}

void read_text_settings(const Checkpoint& checkpoint, EncoderSpec& spec) {
  Config config = settings_in(checkpoint, kTextSettingsFile);
  refuse_active(config, {"processing_kwargs", "query_length", "document_length", "query_expansion",
                         "model_args", "tokenizer_args", "config_args", "model_kwargs",
                         "processor_kwargs", "config_kwargs"});
  require_text(config, "transformer_task",
               spec.reranks ? "sequence-classification" : "feature-extraction");
  if (const auto kinds = config.section("modality_config"); kinds && kinds->mentions("message"))
    config.refuse("modality_config", "texts cannot go through a chat template");
  spec.text.lowercase = config.flag("do_lower_case").value_or(false);

  Config tokenizer = settings_in(checkpoint, "tokenizer_config.json");
  spec.text.truncates_left = tokenizer.text("truncation_side") == "left";
  // A tokenizer without a limit gives 1e30.
  const std::optional<int> given = config.integer("max_seq_length");
  const double limit =
      given ? *given : tokenizer.positive_number("model_max_length").value_or(spec.max_positions);
  spec.text.max_tokens = static_cast<int>(std::clamp<double>(limit, 1, spec.max_positions));
}

void read_prompts(Config& config, TextSettings& text) {
  if (std::optional<Config> prompts = config.section("prompts")) {
    for (const std::string& name : prompts->keys())
      text.prompts[name] = prompts->text(name).value_or("");
  }
  if (const auto name = config.text("default_prompt_name")) {
    if (!text.prompts.contains(*name)) config.refuse("default_prompt_name", "it names no prompt");
    text.default_prompt = text.prompts[*name];
  }
}

// Each release of the library has kept it in another place.
bool scores_by_sigmoid(Config& settings, Config model) {
  std::optional<std::string> function = settings.text("activation_fn");
  if (auto section = model.section("sentence_transformers"); section && !function)
    function = section->text("activation_fn");
  if (!function) function = model.text("sbert_ce_default_activation_function");
  if (!function || class_name(*function) == "Sigmoid") return true;
  if (class_name(*function) == "Identity") return false;
  fail("the reranker's activation is {}, and must be Sigmoid or Identity", *function);
}

}  // namespace

bool is_encoder(const Checkpoint& checkpoint) {
  if (!std::filesystem::is_directory(checkpoint.path())) return false;
  Config config = checkpoint.config();
  return (config.is_text("model_type") && is_bert_family(*config.text("model_type"))) ||
         checkpoint.document(kModulesFile);
}

EncoderSpec read_encoder_spec(const Checkpoint& checkpoint) {
  EncoderSpec spec = is_bert_family(checkpoint.config().text("model_type").value_or(""))
                         ? read_bert(checkpoint)
                         : read_decoder_as_encoder(checkpoint);
  if (const auto modules = read_encoder_modules(checkpoint); !modules.empty()) {
    read_modules(checkpoint, modules, spec);
  } else if (!spec.reranks) {
    spec.poolings = {Pooling::kMean};
    spec.warnings.emplace_back(
        "there is no modules.json, so a text's vector is the mean of its tokens'");
  }
  if (spec.causal && spec.poolings != std::vector{Pooling::kLast})
    fail("a {} embedder must pool its last token alone, and this one has another pooling_mode",
         spec.family);
  read_text_settings(checkpoint, spec);

  Config settings = settings_in(checkpoint, kPromptsFile);
  require_text(settings, "model_type", spec.reranks ? "CrossEncoder" : "SentenceTransformer");
  refuse_active(settings, {"truncate_dim"});
  read_prompts(settings, spec.text);
  spec.sigmoid = spec.reranks && scores_by_sigmoid(settings, checkpoint.config());
  return spec;
}

}  // namespace tandem
