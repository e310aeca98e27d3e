// Matrix products. One warp copies strips into a ring in shared memory, and the others multiply
// them as they come. A product is never split along its inputs.

#include <utility>

#include "backends/cuda/kernels/linear_endings.h"
#include "backends/cuda/tiles.h"

namespace tandem::cuda {
namespace {

template <WeightFormat kFormat, int kTile>
struct Tiled {
  static constexpr LinearTile kShape = kLinearTiles[kTile];
  static constexpr int kOutputStrips = kShape.output_strips, kRowStrips = kShape.row_strips;
  static constexpr int kOutputWarps = kShape.output_warps, kWorkers = kShape.workers();
  static constexpr int kOutputs = kShape.outputs(), kRows = kShape.rows();
  static constexpr int kGroups = kShape.groups(kFormat), kSumStride = kShape.sum_stride();
  static constexpr int kThreads = kShape.threads(),
                       kBlocks = is_quantized(kFormat) ? kShape.blocks : 1;
  static constexpr bool kUnrolls = is_quantized(kFormat);

  using Weights = WeightBlock<kFormat>;
  using Inputs = InputBlockFor<kFormat>;
  using Sums = WarpSums<kOutputStrips, kRowStrips>;

  struct Stage {
    Weights weights[kOutputs / kStripOutputs][kGroups];
    Inputs inputs[kRows / kStripRows][kGroups];
  };
  static_assert(sizeof(Stage) == kShape.stage_bytes(kFormat));
};

// Where a warp stands in the ring.
struct RingPosition {
  int stage = 0;
  int parity = 0;

  DEVICE void advance(int stages) {
    if (++stage < stages) return;
    stage = 0;
    parity ^= 1;
  }
  DEVICE Barrier& filled() const { return shared_array<Barrier>()[stage]; }
  DEVICE Barrier& emptied() const {
    return shared_array<Barrier>()[LinearTile::kMostStages + stage];
  }
  template <typename Stage>
  DEVICE Stage& data() const {
    return shared_array<Stage>(LinearTile::kBarrierBytes)[stage];
  }
};

template <typename Tile>
DEVICE void copy_operands(const LinearJob& job, const Product& product, const TileExtent& extent) {
  using Stage = typename Tile::Stage;
  constexpr int kWeightBytes = sizeof(typename Tile::Weights);
  constexpr int kInputBytes = sizeof(typename Tile::Inputs);
  const int output_strips = divide_up(extent.end_output - extent.first_output, kStripOutputs);
  const int row_strips = divide_up(extent.end_row - extent.origin_row, kStripRows);
  const std::size_t strip_bytes = std::size_t{kWeightBytes} * product.groups;
  const std::byte* weights = product.weights + extent.first_output / kStripOutputs * strip_bytes;
  const std::byte* inputs = job.x.block(extent.origin_row, product.first_group);
  const auto groups_from = [&](int first) { return min(Tile::kGroups, product.groups - first); };
  const auto copy_weights = [&](const RingPosition& at, int first) {
    at.filled().copy(reinterpret_cast<std::byte*>(at.data<Stage>().weights),
                     Tile::kGroups * kWeightBytes, weights + first * kWeightBytes, strip_bytes,
                     output_strips, groups_from(first) * kWeightBytes);
  };

  // No kernel writes weights, so they fill the ring while the one before still runs. Admitting the
  // next any sooner would crowd its blocks onto the few processors that have room.
  const int ahead = min(product.groups, job.stages * Tile::kGroups);
  RingPosition at;
  ROLLED for (int first = 0; first < ahead; first += Tile::kGroups, ++at.stage) {
    copy_weights(at, first);
  }
  wait_for_earlier_kernels();
  admit_next_kernel();

  at = {};
  ROLLED for (int first = 0; first < product.groups; first += Tile::kGroups) {
    if (first >= ahead) {
      at.emptied().wait(at.parity ^ 1);
      __syncwarp();  // or a lane without a copy could fall a lap behind
      copy_weights(at, first);
    }
    const int groups = groups_from(first);
    at.filled().copy(reinterpret_cast<std::byte*>(at.data<Stage>().inputs),
                     Tile::kGroups * kInputBytes, inputs + first * kInputBytes, job.x.stride,
                     row_strips, groups * kInputBytes);
    at.filled().end_copies(groups * (output_strips * kWeightBytes + row_strips * kInputBytes));
    at.advance(job.stages);
  }
}

// A warp without rows or outputs only keeps the ring moving. Strips that were not copied give sums
// that nobody reads.
template <typename Tile>
DEVICE void multiply(typename Tile::Sums& sums, int groups, int stages, int output_strip,
                     int row_strip, bool has_work) {
  RingPosition at;
  ROLLED for (int left = groups; left > 0; left -= Tile::kGroups) {
    at.filled().wait(at.parity);
    const auto& stage = at.data<typename Tile::Stage>();
    const auto add = [&](int group) {
      sums.template add<Tile::kGroups>(&stage.weights[output_strip][group],
                                       &stage.inputs[row_strip][group]);
    };
    if (Tile::kUnrolls && has_work && left >= Tile::kGroups) {
      UNROLL for (int group = 0; group < Tile::kGroups; ++group) add(group);
    } else if (has_work) {
      ROLLED for (int group = 0; group < min(left, Tile::kGroups); ++group) add(group);
    }
    finish_reads_before_copies();
    __syncwarp();
    if (lane_index() == 0) at.emptied().arrive();
    at.advance(stages);
  }
}

// Applies the bias and the scale, and adds what is there already. All loads come before the first
// store, or each would wait for the store before it.
template <typename Sums>
DEVICE void finish_in_registers(Sums& sums, const LinearJob& job, const Product& product,
                                const TileExtent& extent, int first_row, int first_output) {
  const auto for_each = [&](const auto& body) {
    sums.for_each([&](float& sum, int row, int output) {
      body(sum, first_row + row, first_output + output);
    });
  };
  if (product.bias != nullptr) {
    for_each([&](float& sum, int /*row*/, int output) {
      sum += product.bias[min(output, extent.end_output - 1)];
    });
  }
  const Rows out{job.out.data + product.first_column, job.out.stride};
  if (job.ending == Ending::kAdd) {
    for_each([&](float& sum, int row, int output) {
      sum = fmaf(sum, product.scale, extent.holds(row, output) ? out[row][output] : 0);
    });
  } else {
    for_each([&](float& sum, int /*row*/, int /*output*/) { sum *= product.scale; });
  }
  if (job.out.data == nullptr || job.row_ups != nullptr) return;
  for_each([&](float& sum, int row, int output) {
    if (extent.holds(row, output)) out[row][output] = sum;
  });
}

template <WeightFormat kFormat, int kTile>
__global__ void __launch_bounds__(Tiled<kFormat, kTile>::kThreads, Tiled<kFormat, kTile>::kBlocks)
    linear(const LinearJob job) {
  using Tile = Tiled<kFormat, kTile>;
  Product product = job.only;
  if (job.products != nullptr) {
    wait_for_earlier_kernels();
    product = job.products[block_index().z];
  }
  const int origin_row =
      product.first_row / kStripRows * kStripRows + block_index().x * Tile::kRows;
  const int first_output = block_index().y * Tile::kOutputs;
  const TileExtent extent{origin_row, max(origin_row, product.first_row),
                          min(origin_row + Tile::kRows, product.end_row), first_output,
                          min(first_output + Tile::kOutputs, product.outputs)};
  if (extent.first_row >= extent.end_row || first_output >= extent.end_output) return;

  if (thread_index() < job.stages) {
    const RingPosition own{thread_index()};
    own.emptied().expect_threads(Tile::kWorkers);
    own.filled().expect_copies();
  }
  __syncthreads();

  const bool works = warp_index() < Tile::kWorkers;
  const int output_strip = warp_index() % Tile::kOutputWarps * Tile::kOutputStrips;
  const int row_strip = warp_index() / Tile::kOutputWarps * Tile::kRowStrips;
  const int warp_row = origin_row + row_strip * kStripRows;
  const int warp_output = first_output + output_strip * kStripOutputs;
  typename Tile::Sums sums;
  if (works) {
    wait_for_earlier_kernels();
    admit_next_kernel();
    multiply<Tile>(sums, product.groups, job.stages, output_strip, row_strip,
                   warp_row < extent.end_row && warp_output < extent.end_output);
    finish_in_registers(sums, job, product, extent, warp_row, warp_output);
  } else {
    copy_operands<Tile>(job, product, extent);
  }
  // The copying warp has to outlast its copies in any case.
  __syncthreads();
  if (job.out.data != nullptr && job.row_ups == nullptr) return;

  float* shared = shared_array<float>(LinearTile::kBarrierBytes);
  if (works) {
    float* own = shared + row_strip * kStripRows * Tile::kSumStride + output_strip * kStripOutputs;
    sums.for_each(
        [&](float& sum, int row, int output) { own[row * Tile::kSumStride + output] = sum; });
  }
  __syncthreads();
  finish_in_shared_memory<kFormat, Tile::kOutputs, Tile::kSumStride>(job, product, extent, shared);
}

template <int kVariant>
void add_linear_variant(Catalog& catalog) {
  constexpr int kTile = kVariant / 4;
  constexpr auto kFormat = static_cast<WeightFormat>(kVariant % 4);
  if constexpr (kLinearTiles[kTile].takes(kFormat)) {
    add_kernel<linear<kFormat, kTile>>(catalog, linear_variant(kTile, kFormat));
  }
}

template <int... kVariants>
void add_linear_variants(Catalog& catalog, std::integer_sequence<int, kVariants...> /*all*/) {
  (add_linear_variant<kVariants>(catalog), ...);
}

}  // namespace

void add_linear_kernels(Catalog& catalog) {
  add_linear_variants(catalog, std::make_integer_sequence<int, 4 * kLinearTiles.size()>());
}

}  // namespace tandem::cuda
