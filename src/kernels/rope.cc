#include "kernels/rope.h"

#include <algorithm>
#include <numbers>

#include "kernels/isa/table.h"
#include "kernels/portable_math.h"

namespace tandem {
namespace {

double rescale(double frequency, const Llama3Scaling& scaling) {
  const double turns = scaling.original_length * frequency / (2 * std::numbers::pi);
  const double unscaled =
      std::clamp((turns - scaling.low_frequency_factor) /
                     (scaling.high_frequency_factor - scaling.low_frequency_factor),
                 0.0, 1.0);
  return (1 - unscaled) * frequency / scaling.factor + unscaled * frequency;
}

void round_all(const KernelTable& /*kernels*/, const float* x, int count, float* out) {
  std::copy_n(x, count, out);
}

void round_all(const KernelTable& kernels, const float* x, int count, std::uint16_t* out) {
  kernels.to_f16(x, count, out);
}

template <typename Stored>
void store_head(const KernelTable& kernels, const float* key, const float* value, int size,
                int slot, std::byte* head) {
  auto* keys = reinterpret_cast<Stored*>(head);
  Stored* values = keys + size * kPageTokens + slot * padded_head_size(size);
  // The value's place serves to round the key, on its way to a column.
  round_all(kernels, key, size, values);
  for (int i = 0; i < size; ++i) keys[i * kPageTokens + slot] = values[i];
  round_all(kernels, value, size, values);
}

}  // namespace

// Frequencies and angles are rounded to f32 where transformers rounds them. At long positions that
// rounding is part of what a model was trained with.
std::vector<float> rope_frequencies(const RopeSpec& spec, int head_size) {
  std::vector<float> frequencies;
  for (int i = 0; i < head_size; i += 2) {
    const float exponent = static_cast<float>(i) / static_cast<float>(head_size);
    const float base = 1 / static_cast<float>(portable_exp(exponent * portable_log(spec.theta)));
    frequencies.push_back(spec.llama3 ? static_cast<float>(rescale(base, *spec.llama3)) : base);
  }
  return frequencies;
}

void gather_angles(Cpu& cpu, std::span<const float> frequencies, std::span<const RowPlace> places,
                   const Tensor& angles) {
  constexpr int kValuesWorthOfWork = 16;
  cpu.for_each_row(angles.rows, angles.columns * kValuesWorthOfWork, [&](int row) {
    const std::span<float> out = angles.row(row);
    for (std::size_t i = 0; i < frequencies.size(); ++i) {
      const CosSin angle =
          portable_cos_sin(static_cast<float>(places[row].position) * frequencies[i]);
      out[i] = static_cast<float>(angle.cos);
      out[i + frequencies.size()] = static_cast<float>(angle.sin);
    }
  });
}

void rotate_and_store(Cpu& cpu, const Tensor& projected, const std::optional<HeadNorms>& norms,
                      const Tensor& angles, std::span<const RowPlace> places,
                      const PagedCache& cache) {
  const KernelTable& kernels = cpu.kernels();
  const HeadShape& shape = cache.shape;
  const int size = shape.head_size;
  const auto store = cache.type == CacheType::kF32 ? store_head<float> : store_head<std::uint16_t>;
  cpu.for_each_row(projected.rows, projected.columns, [&](int row) {
    const std::span<float> heads = projected.row(row);
    const float* cos = angles.row(row).data();
    for (int head = 0; head < shape.query_heads + shape.cache_heads; ++head) {
      const std::span<float> x = heads.subspan(head * size, size);
      if (norms) {
        normalize_in_place(kernels, x, head < shape.query_heads ? norms->query : norms->key);
      }
      kernels.rotate(x.data(), cos, cos + size / 2, size / 2);
    }
    const auto [position, pages] = places[row];
    for (int head = 0; head < shape.cache_heads; ++head) {
      const float* key = &heads[shape.query_width() + head * size];
      store(kernels, key, key + shape.cache_width(), size, position % kPageTokens,
            cache.head(pages[position / kPageTokens], head));
    }
  });
}

}  // namespace tandem
