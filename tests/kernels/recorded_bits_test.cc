// Hashes of the kernels' outputs, recorded from the scalar kernels on x86-64. The other tests
// compare instruction sets within one program; these hold across architectures and compilers. After
// a change that is meant to alter the bits, record the hashes that the failures print for "scalar".
//
// Inputs use no libm. No call has two arguments that draw, since GCC evaluates arguments in one
// order on x86 and in the other on Arm.

#include <algorithm>
#include <array>
#include <numeric>
#include <string>

#include "backends/cpu/attention.h"
#include "backends/cpu/delta_rule.h"
#include "backends/cpu/gates.h"
#include "backends/cpu/linear.h"
#include "backends/cpu/rope.h"
#include "base/error.h"
#include "kernels/compare.h"
#include "ops/kernel_table.h"
#include "ops/routing.h"
#include "ops/scalar/float_bits.h"
#include "ops/softmax.h"
#include "support/draws.h"
#include "support/tiny_models.h"

namespace tandem {
namespace {

// One instruction set's seeded inputs, and the FNV-1a hash of its outputs.
class Recording {
 public:
  explicit Recording(Isa isa) : cpu(isa, 2) {}

  // Between -bound and bound.
  std::span<float> floats(int count, float bound = 1) {
    const std::span<float> values = arena.allocate<float>(count);
    for (float& value : values) {
      value = static_cast<float>(draw.between(-(1 << 23), 1 << 23)) * 0x1p-23F * bound;
    }
    return values;
  }
  HostTensor tensor(int rows, int columns, float bound = 1) {
    return {floats(rows * columns, bound).data(), rows, columns, static_cast<std::size_t>(columns)};
  }
  StoredLinear layer(int outputs, int inputs) {
    return {as_stored(tensor(outputs, inputs, 0.3F)), as_stored(tensor(1, outputs))};
  }
  Activations activations(const HostTensor& x, WeightFormat format) {
    const Activations out = allocate_activations(arena, x.rows, x.columns, activations_for(format));
    encode(cpu, x, out);
    return out;
  }
  static StoredTensor as_stored(const HostTensor& x) {
    return {StoredType::kF32, x.rows, x.columns, reinterpret_cast<const std::byte*>(x.data)};
  }

  void add(std::span<const std::byte> bytes) {
    for (const std::byte byte : bytes) hash_ = (hash_ ^ std::to_integer<int>(byte)) * 0x100000001b3;
  }
  void add(double value) { add(std::as_bytes(std::span(&value, 1))); }
  void add(const HostTensor& x) {
    for (int row = 0; row < x.rows; ++row) add(std::as_bytes(x.row(row)));
  }
  // Its later fields follow from these, and only some formats read them.
  void add(const Int8Inputs& group) {
    add(std::as_bytes(std::span(&group, 1)).first(offsetof(Int8Inputs, first_half_offset)));
  }
  void add(const Activations& x) {
    const std::span bytes(on_host(x.data), x.rows * x.stride);
    if (x.format != ActivationFormat::kInt8) return add(bytes);
    for (std::size_t at = 0; at < bytes.size(); at += sizeof(Int8Inputs))
      add(reinterpret_cast<const Int8Inputs&>(bytes[at]));
  }
  std::string hash() const { return fmt::format("{:016x}", hash_); }

  Cpu cpu;
  Arena arena;
  Draws draw{1};

 private:
  std::uint64_t hash_ = 0xcbf29ce484222325;
};

template <typename Compute>
void expect_recorded(const std::string& hash, const Compute& compute) {
  for (const Isa isa : supported_isas()) {
    Recording run(isa);
    compute(run);
    EXPECT_EQ(run.hash(), hash) << isa_name(isa);
  }
}

// As the sampler's kernels are called, with denormals flushed.
template <typename Body>
void in_pool(Cpu& cpu, const Body& body) {
  cpu.pool().for_each(1, [&](int /*task*/, int /*thread*/) { body(); });
}

TEST(RecordedBits, Linear) {
  expect_recorded("8734355522fff7e1", [](Recording& run) {
    for (const WeightFormat format : kWeightFormats) {
      for (const int rows : {1, 2, 3, 4, 5, 8, 19}) {
        const StoredLinear parts[] = {run.layer(run.draw.between(33, 70), 90)};
        const Matrix matrix = pack_matrix(run.cpu, run.arena, {parts}, format);
        const Activations x = run.activations(run.tensor(rows, 90), format);
        const HostTensor out = run.tensor(rows, matrix.outputs);
        linear(run.cpu, {x, &matrix, out, true});
        run.add(out);
        linear(run.cpu, {x, &matrix, out});
        run.add(out);
      }
    }
  });
}

TEST(RecordedBits, LinearOnZerosDenormalsAndOutliers) {
  expect_recorded("c1e5ac61ecdb5046", [](Recording& run) {
    const auto scattered = [&](int rows) {
      const HostTensor x = run.tensor(rows, kGroup);
      for (int row = 0; row < rows; ++row) {
        const float scale = run.draw.one_of({0.F, 1e-41F, 2e-38F, 1e-30F, 1e-19F, 1.F, 1e12F});
        for (float& value : x.row(row)) value *= scale;
      }
      return x;
    };
    for (const WeightFormat format : kWeightFormats) {
      const StoredLinear parts[] = {{Recording::as_stored(scattered(40))}};
      const Activations x = run.activations(scattered(40), format);
      const HostTensor out = run.tensor(40, 40);
      const Matrix matrix = pack_matrix(run.cpu, run.arena, {parts}, format);
      linear(run.cpu, {x, &matrix, out});
      run.add(out);
    }
  });
}

TEST(RecordedBits, GatedLinear) {
  expect_recorded("dd700d0480819c16", [](Recording& run) {
    for (const WeightFormat format : kWeightFormats) {
      const StoredLinear pair[] = {run.layer(75, 45), run.layer(75, 45)};
      const Matrix matrix = pack_matrix(run.cpu, run.arena, {pair, StoredMatrix::kGated}, format);
      const Activations out = allocate_activations(run.arena, 11, 75, activations_for(format));
      gated_linear(run.cpu, {run.activations(run.tensor(11, 45, 8), format), &matrix, out});
      run.add(out);
    }
  });
}

TEST(RecordedBits, RopeAngles) {
  expect_recorded("1df32bd658edfba9", [](Recording& run) {
    for (const RopeSpec& spec :
         {RopeSpec{64, 1e4, LinearScaling{2}}, RopeSpec{64, 1e4, DynamicScaling{2, 3}},
          RopeSpec{64, 5e5, Llama3Scaling{8, 1, 4, 8192}},
          RopeSpec{64, 1e6, YarnScaling{4, 32768}, 1.1}}) {
      const HostTensor angles = run.tensor(1, spec.size);
      for (const int position : {0, 1, 777, 131'071}) {
        RopeTable(spec).write_angles(position, angles.row(0));
        run.add(angles);
      }
    }
  });
}

void rotate_and_attend(Recording& run, std::initializer_list<CacheType> types) {
  constexpr int kTokens = kSpanTokens + 43;
  std::vector<PageId> pages(divide_up(kTokens, kPageTokens));
  std::iota(pages.rbegin(), pages.rend(), 0);
  std::vector<RowPlace> places(kTokens);
  for (int i = 0; i < kTokens; ++i) places[i] = {i, pages.data()};

  for (const CacheType type : types) {
    for (const HeadShape& shape : {HeadShape{6, 2, 64}, HeadShape{7, 1, 22}}) {
      HostCache cache{{.type = type, .shape = shape}};
      cache.page_stride = shape.cache_heads * cache.head_bytes();
      cache.data =
          address_of(run.arena.allocate<std::byte>(pages.size() * cache.page_stride).data());
      const HostTensor angles = run.tensor(kTokens, shape.head_size);
      const HostTensor projected = run.tensor(kTokens, shape.projected_width(), 2);
      const HeadNorms norms{{as_vector(run.floats(shape.head_size, 2)), 1e-6F},
                            {as_vector(run.floats(shape.head_size, 2)), 1e-6F}};
      run_on(run.cpu, projected, RotateAndStore(run.cpu, projected, norms, angles, places, cache));

      for (const std::optional<int> window : {std::optional<int>(), std::optional(70)}) {
        for (const int rows : {1, 9}) {
          const Activations out =
              allocate_activations(run.arena, rows, shape.query_width(), ActivationFormat::kF32);
          PagedAttention(run.cpu, run.arena, shape, rows)
              .run(projected.slice_rows(kTokens - rows, rows).slice_columns(0, shape.query_width()),
                   std::span(places).last(rows), {cache, 0.4F, window}, out);
          run.add(out);
        }
      }
    }
  }
}

TEST(RecordedBits, RotationAndAttention) {
  expect_recorded("fc482137223edbb0", [](Recording& run) {
    rotate_and_attend(run, {CacheType::kF32, CacheType::kF16});
  });
}

TEST(RecordedBits, AttentionOverAnInt8Cache) {
  expect_recorded("29fc6e6f943f5b4f",
                  [](Recording& run) { rotate_and_attend(run, {CacheType::kInt8}); });
}

TEST(RecordedBits, NormAndSoftmax) {
  expect_recorded("42476317a93a0097", [](Recording& run) {
    for (const int size : {1, 2, 7, 16, 31, 100, 1025}) {
      const HostTensor x = run.tensor(3, size, 60);
      const RmsNorm norm{as_vector(run.floats(size)), 1e-5F};
      for (const WeightFormat format : kWeightFormats) {
        const Activations out =
            allocate_activations(run.arena, x.rows, size, activations_for(format));
        normalize(run.cpu, x, norm, out);
        run.add(out);
      }
      const HostTensor weights = run.tensor(1, size);
      in_pool(run.cpu, [&] {
        run.add(argmax(run.cpu.kernels(), x.row(0)));
        run.add(log_normalizer(run.cpu.kernels(), x.row(1), weights.row(0)));
        run.add(softmax_weights(run.cpu.kernels(), x.row(2), 0.7F, weights.row(0)));
      });
      run.add(weights);
    }
  });
}

TEST(RecordedBits, LayerNormAndNonlinearities) {
  expect_recorded("972b06a82d4ef26b", [](Recording& run) {
    for (const int size : {1, 2, 7, 16, 31, 100, 1025}) {
      const HostTensor x = run.tensor(3, size, 60);
      const LayerNorm norm{as_vector(run.floats(size, 4)), as_vector(run.floats(size)), 1e-12F};
      const Activations out = allocate_activations(run.arena, 3, size, ActivationFormat::kInt8);
      layer_norm(run.cpu, x, norm, x, out, Basis::kHadamard);
      run.add(out);
      run.add(x);
      for (int function = 0; function < x.rows; ++function)
        activate(run.cpu, x.slice_rows(function, 1), {static_cast<Nonlinearity>(function)});
      run.add(x);
    }
  });
}

TEST(RecordedBits, Routing) {
  expect_recorded("d05980b8ea011741", [](Recording& run) {
    for (const bool sigmoid : {false, true}) {
      const Routing routing{
          .experts = 30, .per_row = 4, .sigmoid = sigmoid, .groups = 5, .kept_groups = 2};
      const std::span<float> logits = run.floats(routing.experts, 4);
      const std::span<float> bias = run.floats(routing.experts, 0.1F);
      const std::span<float> scratch = run.floats(routing.scratch_size());
      std::vector<ExpertChoice> choices(routing.per_row);
      in_pool(run.cpu, [&] { route(run.cpu.kernels(), routing, logits, bias, scratch, choices); });
      run.add(std::as_bytes(std::span(choices)));
    }
  });
}

TEST(RecordedBits, DeltaRule) {
  expect_recorded("5f4e8596e9229fc3", [](Recording& run) {
    constexpr int kRows = 12;
    for (const DeltaShape& shape : {DeltaShape{1, 2, 16, 32, 4}, DeltaShape{2, 2, 21, 43, 2}}) {
      const DeltaLayer layer{
          shape,
          {address_of(run.floats(static_cast<int>(shape.state_floats())).data()), 0},
          as_vector(run.floats(shape.kernel_size * shape.channels())),
          as_vector(run.floats(shape.value_heads, 2)),
          as_vector(run.floats(shape.value_heads))};
      const HostTensor channels = run.tensor(kRows, shape.channels(), 2);
      const StateRun rows{0, kRows, kNoState, 0};
      const std::vector<StateId> snapshots(kRows, kNoState);
      run_delta_rule(run.cpu, layer, {{&rows, 1}, snapshots}, channels,
                     run.tensor(kRows, 2 * shape.value_heads, 5));
      run.add(channels.slice_columns(2 * shape.key_width(), shape.value_width()));
    }
  });
}

TEST(RecordedBits, GatesAndMamba) {
  expect_recorded("f028e35d2458bd79", [](Recording& run) {
    for (const Gating::Kind kind : {Gating::kGeluTanh, Gating::kClamped, Gating::kSoftCapped}) {
      const HostTensor x = run.tensor(2, 2 * kGroup, 9);
      in_pool(run.cpu, [&] {
        run.cpu.kernels().gate(x.data, x.row(1).data(), x.columns, {kind, 4, 7, 1.702F});
      });
      run.add(x);
    }
    const HostTensor x = run.tensor(4, 3 * 21, 5);
    for (const auto function :
         {Nonlinearity::kSilu, Nonlinearity::kSignedRoot, Nonlinearity::kSigmoid}) {
      activate(run.cpu, x, {function, 1.5F, 0.7F});
    }
    normalize_heads(run.cpu, x, {21, {.epsilon = 1e-6F}, 2});
    const HostTensor dots = run.tensor(4, 3);
    dot_heads(run.cpu, x, run.tensor(4, 21), 3, dots);
    softmax_rows(run.cpu, dots);
    run.add(dots);

    const DeltaShape shape{1, 2, 21, 43, 4, RecurrentRule::kMamba};
    const DeltaLayer layer{
        shape,
        {address_of(run.floats(static_cast<int>(shape.state_floats())).data()), 0},
        as_vector(run.floats(shape.kernel_size * shape.channels())),
        as_vector(run.floats(2, 2)),
        as_vector(run.floats(2)),
        as_vector(run.floats(shape.channels())),
        as_vector(run.floats(2))};
    const HostTensor channels = run.tensor(9, shape.channels(), 2);
    const StateRun rows{0, channels.rows, kNoState, 0};
    const std::vector<StateId> snapshots(channels.rows, kNoState);
    run_delta_rule(run.cpu, layer, {{&rows, 1}, snapshots}, channels, run.tensor(9, 4, 5));
    run.add(channels);
  });
}

// Where the architectures' own minimum, maximum and conversions disagree.
TEST(RecordedBits, SpecialValuesAndTies) {
  expect_recorded("4c560db30e841af7", [](Recording& run) {
    const KernelTable& kernels = run.cpu.kernels();
    std::array<float, kGroup> x = {__builtin_nanf(""), kInfinity, 0,     1e-41F, 0x1p-25F,
                                   0x3p-25F,           65520,     88.5F, 87.5F};
    for (int i = 0; i < kGroup / 2; ++i) x[kGroup / 2 + i] = -x[i];
    std::array<std::uint16_t, kGroup> halves{};
    std::array<float, kGroup> exponentials{};
    Int8Inputs levels{};
    in_pool(run.cpu, [&] {
      kernels.to_f16(x.data(), kGroup, halves.data());
      run.add(kernels.exp_sum(x.data(), kGroup, 0, 1, exponentials.data()));
      std::iota(x.begin(), x.end(), -15.5F);
      x[0] = -127;  // a scale of 1, which leaves the rest halfway between two levels
      x[1] = 0;
      kernels.encode[static_cast<int>(ActivationFormat::kInt8)](
          x.data(), 1, reinterpret_cast<std::byte*>(&levels), 0);
    });
    run.add(std::as_bytes(std::span(halves)));
    run.add(std::as_bytes(std::span(exponentials)));
    run.add(levels);
  });
}

}  // namespace
}  // namespace tandem
