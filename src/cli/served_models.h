#pragma once

#include <memory>

#include "cli/commands.h"
#include "service/model_registry.h"

namespace tandem {

// Finds or downloads all that `tandem serve` is to serve. One model is loaded at once. Of several,
// those that cannot run are named in the log and left out. Throws if none is left.
std::unique_ptr<ModelRegistry> open_models(const ModelFlags& first, const ServeFlags& flags);

}  // namespace tandem
