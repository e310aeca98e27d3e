// Matrix products. One warp copies strips into a ring in shared memory, and the others multiply
// them as they come. A product is never split along its inputs.

#include <utility>

#include "backends/cuda/kernels/linear_endings.h"
#include "backends/cuda/tiles.h"

namespace tandem::cuda {
namespace {

// kAsStored stands for all formats of quantized files, between which a job chooses.
template <WeightFormat kFormat, int kTile>
struct Tiled {
  static constexpr LinearTile kShape = kLinearTiles[kTile];
  static constexpr int kOutputStrips = kShape.output_strips, kRowStrips = kShape.row_strips;
  static constexpr int kOutputWarps = kShape.output_warps, kWorkers = kShape.workers();
  static constexpr int kOutputs = kShape.outputs(), kRows = kShape.rows();
  static constexpr int kGroups = kShape.groups(kFormat), kSumStride = kShape.sum_stride();
  static constexpr int kThreads = kShape.threads(),
                       kBlocks = is_quantized(kFormat) ? kShape.blocks : 1;

  using Inputs = InputBlockFor<kFormat>;
  using Sums = WarpSums<kOutputStrips, kRowStrips>;

  // A stage is its strips of inputs, and then those of weights.
  static constexpr int kStripInputBytes = kGroups * sizeof(Inputs);
  static constexpr int kInputBytes = kRows / kStripRows * kStripInputBytes;
  DEVICE static std::byte* stage(int index, int strip_bytes) {
    return shared_memory() + LinearTile::kBarrierBytes +
           index * (kInputBytes + kOutputs / kStripOutputs * strip_bytes);
  }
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
};

template <typename Tile>
DEVICE void copy_operands(const LinearJob& job, const Product& product, const TileExtent& extent) {
  constexpr int kInputBytes = sizeof(typename Tile::Inputs);
  const int output_strips = divide_up(extent.end_output - extent.first_output, kStripOutputs);
  const int row_strips = divide_up(extent.end_row - extent.origin_row, kStripRows);
  const std::size_t strip_bytes = product.strip_bytes;
  const int run_bytes = job.stage_strip_bytes;
  const std::byte* weights = product.weights + extent.first_output / kStripOutputs * strip_bytes;
  const std::byte* inputs = job.x.block(extent.origin_row, product.first_group);
  const auto bytes_before = [&](int first) { return first / Tile::kGroups * run_bytes; };
  const auto bytes_from = [&](int first) {
    return min(run_bytes, product.strip_bytes - bytes_before(first));
  };
  const auto copy_weights = [&](const RingPosition& at, int first) {
    at.filled().copy(Tile::stage(at.stage, run_bytes) + Tile::kInputBytes, run_bytes,
                     weights + bytes_before(first), strip_bytes, output_strips, bytes_from(first));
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
    const int input_bytes = min(Tile::kGroups, product.groups - first) * kInputBytes;
    at.filled().copy(Tile::stage(at.stage, run_bytes), Tile::kStripInputBytes,
                     inputs + first * kInputBytes, job.x.stride, row_strips, input_bytes);
    at.filled().end_copies(output_strips * bytes_from(first) + row_strips * input_bytes);
    at.advance(job.stages);
  }
}

// A warp without rows or outputs only keeps the ring moving. Strips that were not copied give sums
// that nobody reads.
template <typename Tile, WeightFormat kFormat>
DEVICE void multiply(typename Tile::Sums& sums, int groups, int stages, int output_strip,
                     int row_strip, bool has_work) {
  constexpr int kGroups = Tile::kGroups, kStripBytes = strip_bytes(kFormat, kGroups);
  RingPosition at;
  ROLLED for (int left = groups; left > 0; left -= kGroups) {
    at.filled().wait(at.parity);
    const std::byte* stage = Tile::stage(at.stage, kStripBytes);
    const std::byte* weights = stage + Tile::kInputBytes + output_strip * kStripBytes;
    const auto* inputs =
        reinterpret_cast<const typename Tile::Inputs*>(stage) + row_strip * kGroups;
    const auto add = [&](int group) {
      sums.template add<kFormat, kGroups>(weights, inputs, group);
    };
    const int count = has_work ? min(left, kGroups) : 0;
    if constexpr (!is_rounded(kFormat) && Tile::kOutputStrips * Tile::kRowStrips == 1) {
      UNROLL_BY_4 for (int group = 0; group < count; ++group) add(group);
    } else if (is_rounded(kFormat) && is_quantized(kFormat) && count == kGroups) {
      UNROLL for (int group = 0; group < kGroups; ++group) add(group);
    } else {
      ROLLED for (int group = 0; group < count; ++group) add(group);
    }
    finish_reads_before_copies();
    __syncwarp();
    if (lane_index() == 0) at.emptied().arrive();
    at.advance(stages);
  }
}

// Calls body(the format, as a constant) with the job's format.
template <WeightFormat kFormat, int kTried = kRoundedFormats, typename Body>
DEVICE void with_format(const LinearJob& job, const Body& body) {
  if constexpr (kFormat != WeightFormat::kAsStored) {
    body(std::integral_constant<WeightFormat, kFormat>());
  } else if constexpr (kTried < kPackedFormats) {
    constexpr auto kOne = static_cast<WeightFormat>(kTried);
    job.format == kOne ? with_format<kOne>(job, body) : with_format<kFormat, kTried + 1>(job, body);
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
    with_format<kFormat>(job, [&](auto format) {
      multiply<Tile, decltype(format)::value>(
          sums, product.groups, job.stages, output_strip, row_strip,
          warp_row < extent.end_row && warp_output < extent.end_output);
    });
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
  constexpr int kTile = kVariant / kLinearKinds, kKind = kVariant % kLinearKinds;
  constexpr auto kFormat = kKind < kRoundedFormats ? WeightFormat{kKind} : WeightFormat::kAsStored;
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
  add_linear_variants(catalog,
                      std::make_integer_sequence<int, kLinearKinds * kLinearTiles.size()>());
}

}  // namespace tandem::cuda
