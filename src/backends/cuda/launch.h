#pragma once

#include <array>
#include <cstddef>

namespace tandem::cuda {

// Each has a job in jobs.h, which is its one argument.
enum class KernelKind {
  kCopyRows,
  kNormalize,
  kReorder,
  kGateHeads,
  kAddSilu,
  kLayerNorm,
  kActivate,
  kSoftmax,
  kNormalizeHeads,
  kMultiply,
  kDotHeads,
  kLinear,
  kRotate,
  kRotateHeads,
  kStoreLatents,
  kRotateQueries,
  kCopyPages,
  kMoveTokens,
  kAttention,
  kChooseKeys,
  kRoute,
  kGroupRows,
  kGatherInputs,
  kMixExperts,
  kConvolve,
  kPrepareHeads,
  kRecur,
  kBestToken,
  kTopTokens,
  kMoveActivations,
  kFinishAttention,
};

constexpr int kWarp = 32;
constexpr int kRowThreads = 256;  // of a block, unless its kernel says otherwise

struct Grid {
  int x = 1;
  int y = 1;
  int z = 1;
};

struct LaunchShape {
  Grid grid;
  int threads = kRowThreads;
  int shared_bytes = 0;
  int variant = 0;  // of a kernel that is compiled several times
};

// One call of a kernel, as plain bytes, so that equal steps can be recognized.
struct Launch {
  KernelKind kind{};
  int unused = 0;
  LaunchShape shape;
  alignas(8) std::array<std::byte, 256> job{};
};

}  // namespace tandem::cuda
