#pragma once

#include <string_view>

#include "model/read_spec.h"
#include "support/scratch_folder.h"

namespace tandem {

// Of a model that has only this config.json.
inline ModelSpec spec_of(std::string_view config) {
  const ScratchFolder folder;
  folder.write("config.json", config);
  return read_model_spec(Checkpoint(folder.path()));
}

}  // namespace tandem
