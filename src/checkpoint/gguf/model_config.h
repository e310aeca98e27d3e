#pragma once

#include "base/json.h"
#include "checkpoint/gguf/files.h"

namespace tandem::gguf {

// The config.json that the file was converted from, as far as its metadata and tensors tell.
Json make_config(const Files& files);

}  // namespace tandem::gguf
