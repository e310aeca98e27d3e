#pragma once

#include <optional>
#include <vector>

#include "base/sha256.h"
#include "ops/matrix.h"

namespace tandem {

// All that decides the bytes of a packed matrix, without reading its weights: how they are to be
// packed, where in which files they lie, and those files' stamps.
struct MatrixKey {
  Sha256 digest{};
  std::vector<const MappedFile*> files;

  // Nothing if some of its numbers come from no file.
  static std::optional<MatrixKey> of(const StoredMatrix& stored, WeightFormat asked);
};

}  // namespace tandem
