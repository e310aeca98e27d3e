#pragma once

#include "base/arena.h"
#include "ops/matrix.h"

namespace tandem {

class Cpu;

// Whether a packed matrix will be multiplied by where it lies, or is on its way to another device.
enum class Stay { kForGood, kBriefly };

// Keeps packed matrices from one start to the next.
class MatrixCache {
 public:
  virtual ~MatrixCache() = default;

  // Gives what pack_matrix() would, to the bit. It lasts as long as both `arena` and the cache.
  virtual Matrix pack(Cpu& cpu, Arena& arena, const StoredMatrix& stored, WeightFormat format,
                      Stay stay) = 0;
};

}  // namespace tandem
