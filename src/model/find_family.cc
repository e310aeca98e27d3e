#include "model/find_family.h"

#include <algorithm>

#include "base/error.h"
#include "base/likeness.h"

namespace tandem {
namespace {

// What the config calls its model: "olmo2", the "Olmo2" of Olmo2ForCausalLM, and the same of a
// language model within it.
std::vector<std::string> names_in(Config config) {
  std::vector<std::string> names{config.text("model_type").value_or("")};
  for (const std::string& name : config.texts("architectures").value_or(std::vector<std::string>{}))
    names.push_back(name.substr(0, name.rfind("For")));
  if (auto inner = config.section("text_config"))
    names.push_back(inner->text("model_type").value_or(""));
  return names;
}

// Each family's own reader is the judge: the keys that it leaves unread, and more if it gives up.
int count_misfits(const Family& family, Config config) {
  constexpr int kRefusal = 3;
  if (auto inner = config.section("text_config")) config = *inner;
  int misfits = 0;
  try {
    family.read(config, {});
  } catch (const Error&) {
    misfits = kRefusal;
  }
  return misfits + static_cast<int>(config.unused_keys().size());
}

const Family& nearest_family(const Config& config) {
  constexpr double kKeysForSameName = 20;
  const std::vector<std::string> names = names_in(config);
  const auto distance = [&](const Family& family) {
    double likeness = 0;
    for (const std::string& name : names)
      likeness = std::max(likeness, name_likeness(name, family.model_type));
    return count_misfits(family, config) - kKeysForSameName * likeness * likeness;
  };
  std::vector<double> distances;
  std::ranges::transform(kKnownFamilies, std::back_inserter(distances), distance);
  return kKnownFamilies[std::ranges::min_element(distances) - distances.begin()];
}

}  // namespace

const Family& find_family(Config& config) {
  const auto model_type = config.text("model_type");
  std::string known;
  for (const Family& family : kKnownFamilies) {
    if (family.model_type == model_type) return family;
    known += fmt::format("{}{}", known.empty() ? "" : ", ", family.model_type);
  }
  config.refuse("model_type", fmt::format("it must be one of {}. The nearest to this model is {}",
                                          known, nearest_family(config).model_type));
}

}  // namespace tandem
