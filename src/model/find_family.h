#pragma once

#include "checkpoint/config.h"
#include "model/families/families.h"

namespace tandem {

// The family of the config's `model_type`. Throws for an unknown one, naming the nearest.
const Family& find_family(Config& config);

}  // namespace tandem
