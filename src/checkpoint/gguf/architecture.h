#pragma once

#include <string_view>

#include "checkpoint/config.h"
#include "checkpoint/gguf/metadata.h"

namespace tandem::gguf {

class ConfigMaker;
class ModuleNames;

// Adds to config.json what the architecture has beyond the usual keys.
using DescribeModel = void(ConfigMaker& file);
// Adds the tensors that are not Llama's. `config` is the model's, in Hugging Face's terms.
using NameModules = void(ModuleNames& names, Config& config);

// A value of general.architecture. Several of Hugging Face's model types may share one.
struct Architecture {
  std::string_view name;
  std::string_view model_types;  // each followed by a space, and without any "_text"
  DescribeModel* describe;
  NameModules* name_modules;

  bool covers(std::string_view model_type) const;
};

// Throws for one that Tandem does not know, naming it and the nearest.
const Architecture& find_architecture(const Metadata& metadata);

}  // namespace tandem::gguf
