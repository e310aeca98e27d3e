#include "model/families/rope_keys.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "ops/portable_math.h"

namespace tandem {
namespace {

constexpr std::string_view kOriginalLength = "original_max_position_embeddings";
// Beyond this, positions are no longer exact as floats.
constexpr double kLongestStretch = 1 << 24;

void warn_once(ModelSpec& model, std::string warning) {
  if (std::ranges::count(model.warnings, warning) == 0)
    model.warnings.push_back(std::move(warning));
}

// Reads one RoPE configuration: the keys of `section`, if there is one, over those of `config`.
class RopeReader {
 public:
  RopeReader(Config& config, std::optional<Config> section, const SpecOptions& options,
             const RopeUse& use, ModelSpec& spec)
      : config_(config), section_(std::move(section)), options_(options), use_(use), spec_(spec) {}

  RopeSpec read() {
    rope_ = use_.usual;
    rope_.theta = inherited("rope_theta").value_or(rope_.theta);
    if (rope_.theta <= 1) holder("rope_theta").refuse("rope_theta", "it must be above 1");
    const bool proportional = section_ && section_->text(type_key()) == "proportional";
    if (!proportional) read_size();
    spec_.rope_stretches &= !proportional;
    const std::string type = choose_type();
    if (options_.rope.original_length && type != "yarn") {
      fail(
          "--rope-original-length is for YaRN, but RoPE is of the type {}. Add --rope-scaling yarn",
          type);
    }
    usual_context_ = longest_context_ = spec_.max_positions;
    if (type == "linear") {
      rope_.scaling = LinearScaling{factor()};
      stretch_context(spec_.max_positions * factor());
    } else if (type == "dynamic") {
      read_dynamic();
    } else if (type == "llama3") {
      read_llama3();
    } else if (type == "longrope" || type == "su" || is_misnamed_longrope(type)) {
      read_longrope();
    } else if (type == "yarn") {
      read_yarn();
    } else if (type == "proportional") {
      const double share = std::min(inherited("partial_rotary_factor").value_or(1), 1.0);
      rope_.scaling = ProportionalScaling{static_cast<int>(share * rope_.size / 2), factor(1)};
    } else if (type == "divisors") {
      rope_.scaling = LongRopeScaling{read_divisors("divisors")};  // a GGUF file's rope_freqs
    } else if (type != "default") {
      section_->refuse(
          type_key(),
          "the RoPE types are default, linear, dynamic, llama3, yarn, longrope and proportional");
    }
    refuse_unused_keys(type);
    spec_.usual_context = std::min(spec_.usual_context, usual_context_);
    spec_.longest_context = std::min(spec_.longest_context, longest_context_);
    return rope_;
  }

 private:
  bool is_misnamed_longrope(const std::string& type) const {
    return use_.calls_longrope_yarn && type == "yarn" && !options_.rope.type;
  }
  Config& holder(std::string_view key) {
    return section_ && section_->mentions(key) ? *section_ : config_;
  }
  std::optional<double> own(std::string_view key) {
    return section_ ? section_->positive_number(key) : std::nullopt;
  }
  std::optional<double> inherited(std::string_view key) {
    const auto outer = config_.positive_number(key);
    return own(key) ? own(key) : outer;
  }
  std::string_view type_key() { return section_->text("rope_type") ? "rope_type" : "type"; }
  int length() const { return options_.max_total_tokens.value_or(spec_.max_positions); }
  double original_length() {
    const auto nested = section_ ? section_->integer(kOriginalLength, 2) : std::nullopt;
    const int stored =
        config_.integer(kOriginalLength, 2).value_or(nested.value_or(spec_.max_positions));
    return options_.rope.original_length.value_or(stored);
  }

  double factor(std::optional<double> implied = std::nullopt) {
    const std::optional<double> given = own("factor");
    if (options_.rope.factor) return *options_.rope.factor;
    if (given || implied || !section_) return given.value_or(implied.value_or(1));
    return section_->required_positive_number("factor");
  }

  void stretch_context(double length) {
    usual_context_ = longest_context_ =
        std::max(spec_.max_positions, static_cast<int>(std::min(length, kLongestStretch)));
  }

  void read_size() {
    constexpr std::string_view kKey = "partial_rotary_factor";
    const double share = inherited(kKey).value_or(0);
    if (!use_.head_size) {
      if (share != 0 && share != 1) holder(kKey).refuse(kKey, "qk_rope_head_dim sets that here");
      return;
    }
    if (share != 0) rope_.size = static_cast<int>(*use_.head_size * std::min(share, 1.0));
    if (share > 1 || rope_.size == 0 || rope_.size % 2 != 0) {
      holder(kKey).refuse(kKey, "it must leave an even number of a head's dimensions");
    }
  }

  // A type from the command line that is not the config's starts without that one's settings. As in
  // TGI, a factor alone means linear.
  std::string choose_type() {
    std::string stored = section_ ? section_->text(type_key()).value_or("default") : "default";
    const auto& [type, given_factor, given_length] = options_.rope;
    if (!type && !given_factor) return stored;
    std::string chosen = type.value_or("linear");
    if (chosen == stored) return chosen;
    if (!given_factor && chosen != "dynamic") fail("--rope-scaling {} needs --rope-factor", chosen);
    if (stored != "default") {
      warn(fmt::format("{} RoPE replaces the config's {}, which the model was trained with", chosen,
                       stored));
    }
    section_.reset();
    return chosen;
  }

  void warn(std::string warning) { warn_once(spec_, std::move(warning)); }

  void warn_of_fixed_length(std::string_view type, double threshold) {
    warn(
        fmt::format("{} scales every request for a context of {}, and short ones too. With "
                    "--max-total-tokens {:.0f} it would not",
                    type, length(), threshold));
  }

  void read_dynamic() {
    spec_.rope_length = std::max(length(), spec_.max_positions);
    rope_.scaling = DynamicScaling{factor(), std::max(1.0, 1.0 * length() / spec_.max_positions)};
    longest_context_ = std::max(spec_.max_positions, static_cast<int>(kLongestStretch));
    if (length() > spec_.max_positions)
      return warn_of_fixed_length("dynamic RoPE", spec_.max_positions);
    warn(fmt::format("dynamic RoPE takes effect only with a --max-total-tokens above {}",
                     spec_.max_positions));
  }

  void read_llama3() {
    const Llama3Scaling scaling{factor(), section_->required_positive_number("low_freq_factor"),
                                section_->required_positive_number("high_freq_factor"),
                                original_length()};
    if (scaling.high_frequency_factor <= scaling.low_frequency_factor) {
      section_->refuse("high_freq_factor", "it must be above low_freq_factor");
    }
    rope_.scaling = scaling;
  }

  void read_yarn() {
    const YarnScaling yarn{factor(spec_.max_positions / original_length()), original_length(),
                           own("beta_fast").value_or(32), own("beta_slow").value_or(1),
                           !section_ || section_->flag("truncate").value_or(true)};
    const auto weight = [&](std::string_view key) {
      return section_ ? section_->number(key).value_or(0) : 0;
    };
    const auto gain = [&](double strength) {
      return yarn.factor <= 1 ? 1 : 1 + 0.1 * strength * portable_log(yarn.factor);
    };
    const double turned = weight("mscale");
    const double all = weight("mscale_all_dim");
    rope_.scaling = yarn;
    rope_.amplitude = own("attention_factor")
                          .value_or(turned != 0 && all != 0 ? gain(turned) / gain(all) : gain(1));
    if (!use_.head_size) spec_.score_factor = gain(all) * gain(all);
    stretch_context(yarn.original_length * yarn.factor);
  }

  // Of each pair's frequency.
  std::vector<double> read_divisors(const std::string& key) {
    std::vector<double> divisors = section_->positive_numbers(key);
    if (std::ssize(divisors) != rope_.size / 2) {
      section_->refuse(key, fmt::format("it must list {} numbers", rope_.size / 2));
    }
    return divisors;
  }

  void read_longrope() {
    const double original = original_length();
    const double stretch = factor(spec_.max_positions / original);
    const double usual =
        own("attention_factor")
            .value_or(stretch <= 1 ? 1
                                   : std::sqrt(1 + portable_log(stretch) / portable_log(original)));
    if (length() > original) warn_of_fixed_length("longrope", original);
    spec_.rope_length = length() > original ? spec_.max_positions : static_cast<int>(original);
    for (const std::string kind : {"short", "long"}) {
      std::vector<double> factors = read_divisors(kind + "_factor");
      const double amplitude = own(kind + "_mscale").value_or(usual);
      if ((kind == "long") != (length() > original)) continue;
      rope_.scaling = LongRopeScaling{std::move(factors)};
      rope_.amplitude = amplitude;
    }
  }

  void refuse_unused_keys(const std::string& type) {
    if (!section_) return;
    // In text, the three axes of multimodal RoPE all hold the same position.
    section_->skip({"type", kOriginalLength, "mrope_interleaved", "mrope_section"});
    for (const std::string_view key : use_.own_keys) section_->skip({key});
    for (const std::string& key : section_->unused_keys()) {
      // Published configs have these, which transformers passes over.
      if (key != "attn_factor" && key != "finetuned") {
        section_->refuse(key, "it is no setting of RoPE type " + type);
      }
      warn(fmt::format("config.json: RoPE's {} is ignored", key));
    }
  }

  Config& config_;
  std::optional<Config> section_;
  const SpecOptions& options_;
  const RopeUse& use_;
  ModelSpec& spec_;
  RopeSpec rope_;
  int usual_context_ = 0;
  int longest_context_ = 0;
};

}  // namespace

RopeSpec read_rope(Config& config, const SpecOptions& options, const RopeUse& use,
                   ModelSpec& model) {
  if (config.flag("rope_interleaved").value_or(false)) {
    config.refuse("rope_interleaved", "only false is supported");
  }
  // As in transformers, the older spelling wins.
  std::optional<Config> section = config.section("rope_parameters");
  if (auto older = config.section("rope_scaling")) {
    if (section) {
      warn_once(model,
                "config.json: rope_scaling replaces all of rope_parameters, rope_theta included");
    }
    section = std::move(older);
  }
  if (!section && use.usual_section != nullptr)
    section.emplace(Json::parse(use.usual_section), "the usual RoPE");
  const bool by_layer_type =
      section && (section->mentions("full_attention") || section->mentions("sliding_attention"));
  std::optional<double> local_theta = config.positive_number("rope_local_base_freq");
  if (!local_theta) local_theta = use.sliding_theta;

  if (!by_layer_type) {
    const RopeSpec rope = RopeReader(config, section, options, use, model).read();
    return use.sliding && local_theta ? RopeSpec{rope.size, *local_theta} : rope;
  }
  const char* type = use.sliding ? "sliding_attention" : "full_attention";
  if (!section->is_active(type)) {
    section->refuse(type, "it must be given, since a layer has that type");
  }
  std::optional<Config> own = section->section(type);
  if (!use.sliding || !use.sliding_theta)
    return RopeReader(config, std::move(own), options, use, model).read();
  // As with one section for all layers, the global ones alone take the flags and set the context.
  RopeReader(config, section->section("full_attention"), options, use, model).read();
  const bool has_theta = own->mentions("rope_theta");
  ModelSpec unchanged = model;
  RopeSpec rope = RopeReader(config, std::move(own), {}, use, unchanged).read();
  if (!has_theta) rope.theta = *local_theta;
  return rope;
}

}  // namespace tandem
