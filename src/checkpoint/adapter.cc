#include "checkpoint/adapter.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

#include "base/error.h"
#include "checkpoint/config.h"
#include "checkpoint/gguf/file_names.h"
#include "checkpoint/gguf/lora.h"
#include "checkpoint/language_model_names.h"
#include "checkpoint/module_pattern.h"
#include "checkpoint/safetensors.h"

namespace tandem {
namespace {

namespace fs = std::filesystem;

// Each of these changes the arithmetic.
constexpr std::array kUnsupportedKeys = {"alora_invocation_tokens",
                                         "arrow_config",
                                         "kasa_config",
                                         "layer_replication",
                                         "lora_bias",
                                         "modules_to_save",
                                         "trainable_token_indices",
                                         "use_bdlora",
                                         "use_dora",
                                         "use_qalora"};
// The other ways to start training also change the base model's weights.
constexpr std::array kPlainStarts = {"eva", "gaussian", "mica", "nora", "orthogonal"};

void refuse_unsupported(Config& config) {
  if (config.text("peft_type").value_or("LORA") != "LORA") {
    config.refuse("peft_type", "only LORA is supported");
  }
  // It only picks PEFT's wrapper class. A head for another task is refused as what it is.
  config.skip({"task_type"});
  if (config.is_active("target_parameters")) {
    config.refuse(
        "target_parameters",
        "adapters on routed experts are not supported, and PEFT puts them there for targets such "
        "as all-linear. Merge it with PEFT's merge_and_unload, or train on attention alone");
  }
  constexpr const char* kRemedy =
      "it is not supported. Merge the adapter into its model with PEFT's merge_and_unload";
  for (const char* key : kUnsupportedKeys) {
    if (config.is_active(key)) config.refuse(key, kRemedy);
  }
  if (config.text("bias").value_or("none") != "none") config.refuse("bias", kRemedy);
  if (config.is_text("init_lora_weights") &&
      std::ranges::count(kPlainStarts, *config.text("init_lora_weights")) == 0) {
    config.refuse("init_lora_weights",
                  "such an adapter needs a changed base model. Save it with PEFT's "
                  "path_initial_model_for_weight_conversion, or merge it");
  }
}

// Keys about training or bookkeeping. The tensors themselves show which modules are adapted.
void skip_inert_keys(Config& config) {
  config.skip({"astra_config",      "auto_mapping",        "base_model_name_or_path",
               "corda_config",      "ensure_weight_tying", "eva_config",
               "exclude_modules",   "fan_in_fan_out",      "inference_mode",
               "init_lora_weights", "layers_pattern",      "layers_to_transform",
               "loftq_config",      "lora_dropout",        "lora_ga_config",
               "megatron_config",   "megatron_core",       "monteclora_config",
               "peft_version",      "qalora_group_size",   "revision",
               "runtime_config",    "target_modules",      "velora_config"});
}

// A setting, and the modules that have another value for it.
class ByModule {
 public:
  // read(config, key) gives an optional number.
  ByModule(Config& config, std::string_view key, std::string_view pattern_key, const auto& read)
      : usual_(read(config, key).value_or(kPeftDefault)) {
    std::optional<Config> patterns = config.section(pattern_key);
    if (!patterns) return;
    for (const std::string& pattern : patterns->keys()) {
      exceptions_.emplace_back(ModulePattern(pattern), read(*patterns, pattern).value_or(usual_));
    }
  }

  double of(const std::string& module) const {
    for (const auto& [pattern, value] : exceptions_) {
      if (pattern.matches(module)) return value;
    }
    return usual_;
  }

 private:
  static constexpr int kPeftDefault = 8;

  double usual_;
  std::vector<std::pair<ModulePattern, double>> exceptions_;
};

// With its older or other names.
std::vector<std::string> spellings_of(const std::string& module) {
  std::vector names{module};
  const auto holder = std::ranges::find_if(kLanguageModelNames, [&](std::string_view name) {
    return module.starts_with(std::string(name) + ".");
  });
  const std::string inner =
      holder != std::end(kLanguageModelNames) ? module.substr(holder->size()) : "." + module;
  for (const std::string_view name : kLanguageModelNames)
    names.push_back(std::string(name) + inner);
  constexpr std::string_view kOld = ".block_sparse_moe.";
  constexpr std::string_view kNew = ".mlp.";
  for (const auto& [from, to] : {std::pair(kOld, kNew), std::pair(kNew, kOld)}) {
    const std::size_t at = module.find(from);
    if (at != module.npos) names.push_back(std::string(module).replace(at, from.size(), to));
  }
  return names;
}

void require_files(const fs::path& folder) {
  if (!fs::exists(folder / Adapter::kConfigFile)) {
    fail("{} has no {}. Give the folder that PEFT saved", folder.string(), Adapter::kConfigFile);
  }
  if (!fs::exists(folder / Adapter::kWeightsFile)) {
    fail(
        "{} has no {}. Pickled weights (.bin) are never loaded: load them in PEFT and call "
        "save_pretrained",
        folder.string(), Adapter::kWeightsFile);
  }
}

auto naming_errors(const std::string& adapter, const auto& action) {
  try {
    return action();
  } catch (const Error& error) {
    fail("adapter {}: {}", adapter, error.what());
  }
}

}  // namespace

struct Adapter::Settings {
  ByModule rank;
  ByModule alpha;
  bool rank_stabilized;
  std::optional<int> context_length;
  std::vector<std::string> unknown_keys;
};

Adapter::Adapter(const AdapterSource& source, const Checkpoint& model) : name_(source.name) {
  naming_errors(name_, [&] {
    if (const auto file = gguf::find_file(source.folder)) {
      gguf::Lora lora = gguf::open_lora(*file, model.config());
      tensors_ = std::move(lora.tensors);
      alpha_ = lora.alpha;
    } else {
      open_peft(source.folder);
    }
    if (!tensors_->describe_unused()) fail("it has no tensor for a language model");
  });
}

void Adapter::open_peft(const fs::path& folder) {
  require_files(folder);
  Config config(folder, kConfigFile);
  refuse_unsupported(config);
  skip_inert_keys(config);
  const auto integer = [](Config& from, std::string_view key) { return from.integer(key); };
  settings_ = std::make_unique<Settings>(
      Settings{.rank = {config, "r", "rank_pattern", integer},
               .alpha = {config, "lora_alpha", "alpha_pattern", std::mem_fn(&Config::number)},
               .rank_stabilized = config.flag("use_rslora").value_or(false),
               .context_length = config.integer("context_length", 2),
               .unknown_keys = config.unused_keys()});
  tensors_ = std::make_unique<Safetensors>(folder / kWeightsFile, kConfigFile);
  for (const std::string_view part : kPerceptionNames) tensors_->skip(part);
}

Adapter::Adapter(Adapter&&) noexcept = default;
Adapter::~Adapter() = default;

std::optional<int> Adapter::context_length() const {
  return settings_ ? settings_->context_length : std::nullopt;
}

std::vector<std::string> Adapter::unknown_keys() const {
  return settings_ ? settings_->unknown_keys : std::vector<std::string>();
}

int Adapter::rank_of(const std::string& module, const std::string& down) const {
  if (settings_) return static_cast<int>(settings_->rank.of(module));
  const TensorSource::Shape shape = tensors_->shape_of(down);
  return shape.size() == 2 ? static_cast<int>(shape.front()) : 1;
}

double Adapter::scale_of(const std::string& module, double rank) const {
  if (!settings_) return alpha_.value_or(rank) / rank;
  return settings_->alpha.of(module) / (settings_->rank_stabilized ? std::sqrt(rank) : rank);
}

std::optional<StoredLowRank> Adapter::take(const std::string& module, int outputs, int inputs) {
  for (const std::string& name : spellings_of(module)) {
    const std::string stem = "base_model.model." + name + ".lora_";
    if (!tensors_->contains_prefix(stem)) continue;
    return naming_errors(name_, [&] {
      const int rank = rank_of(name, stem + "A.weight");
      return StoredLowRank{tensors_->take(stem + "A.weight", {rank, inputs}),
                           tensors_->take(stem + "B.weight", {outputs, rank}),
                           scale_of(name, rank)};
    });
  }
  return std::nullopt;
}

void Adapter::require_all_used() const {
  if (const auto unused = tensors_->describe_unused()) {
    fail(
        "adapter {} has tensors that fit no module that Tandem can adapt: {}. It was made for "
        "another model, or it adapts embeddings, lm_head, kv_b_proj or routed experts; if so, "
        "merge it with PEFT's merge_and_unload",
        name_, *unused);
  }
}

}  // namespace tandem
