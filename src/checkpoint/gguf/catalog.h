#pragma once

#include <map>
#include <string>

#include "checkpoint/gguf/files.h"
#include "checkpoint/gguf/module_names.h"

namespace tandem::gguf {

using Catalog = std::map<std::string, View>;

// The tensors of a model or a LoRA adapter, by the names that transformers or PEFT would give them.
// One that is not known keeps its name, so that it is reported as left over.
Catalog list_views(const Files& files, const ModuleNames& names);

}  // namespace tandem::gguf
