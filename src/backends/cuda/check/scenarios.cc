#include "backends/cuda/check/scenarios.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

namespace tandem {
namespace {

constexpr float kEpsilon = 1e-5F;

// As Projection packs them: for two stacked linears, or for a gate and an up matrix.
std::vector<LowRank> draw_adapter(Trial& trial, const ProductCase& sizes, int rank, bool gated) {
  const WeightFormat format = at_least_int8(sizes.format);
  std::vector<LowRank> parts;
  for (int part = 0; part < 2; ++part) {
    const int first = part * (gated ? kPanel : sizes.outputs / 2);
    const int outputs = gated       ? sizes.outputs
                        : part == 0 ? sizes.outputs / 2
                                    : sizes.outputs - first;
    if (outputs == 0) continue;
    const Matrix down = trial.matrix({rank, sizes.inputs, format});
    parts.push_back({down, 0.7F,
                     trial.matrix({outputs, rank, format, false, false, first % kPanel}),
                     first / kPanel, gated ? 2 : 1, part * down.panels()});
  }
  return parts;
}

void multiply(Trial& trial, const ProductCase& sizes, const Activations& x, const Matrix& matrix,
              bool gated) {
  Backend& backend = trial.backend;
  std::vector<std::vector<LowRank>> adapters;
  std::vector<AdaptedRows> runs;
  LoraUpdates updates;
  if (sizes.adapter_rank > 0) {
    for (const int rank : {sizes.adapter_rank, 3}) {
      adapters.push_back(draw_adapter(trial, sizes, rank, gated));
    }
    for (int row = 0; row < x.rows; row += runs.back().rows + trial.below(3)) {
      const int rows = std::min(x.rows - row, 1 + trial.below(AdaptedRows::kMostRows));
      runs.push_back({row, rows, adapters[runs.size() % 2]});
    }
    updates = {runs,
               backend.activations(x.rows, 2 * round_up(sizes.adapter_rank, kGroup), x.format)};
  }
  if (gated) {
    const Activations out = backend.activations(x.rows, sizes.outputs, x.format);
    backend.linear(x, matrix, Gate{out, sizes.gating}, updates);
    return trial.note(out);
  }
  const Activations activated = backend.activations(x.rows, sizes.outputs, x.format);
  backend.linear(x, matrix, Activate{Nonlinearity::kGeluTanh, activated}, updates);
  trial.note(activated);
  // A margin shows whether anything is written beside the outputs.
  const Tensor room = trial.tensor(x.rows + 1, sizes.outputs + 2);
  for (const bool add : {true, false}) {
    backend.linear(x, matrix, Store{room.slice_columns(1, sizes.outputs), add, add ? 0.3F : 1},
                   updates);
    trial.note(room);
  }
}

void multiply(Trial& trial, const ProductCase& sizes, const Activations& x, bool gated) {
  multiply(trial, sizes, x,
           trial.matrix({sizes.outputs, sizes.inputs, sizes.format, sizes.biased, gated}), gated);
}

// Over five states. The second resumes from a snapshot that the first takes.
struct ThreeRuns {
  explicit ThreeRuns(int run_rows)
      : rows(2 * run_rows + 1),
        runs{{0, run_rows, 0, 0}, {run_rows, run_rows, 3, 1}, {2 * run_rows, 1, kNoState, 2}},
        snapshots(rows, kNoState) {
    snapshots[run_rows / 2] = 3;
    snapshots.back() = 4;
  }

  int rows;
  std::vector<StateRun> runs;
  std::vector<StateId> snapshots;
};

}  // namespace

Scenario band_scenario(const std::array<WeightFormat, 3>& formats, int rows, int inputs) {
  return {fmt::format("a matrix of {}, {} and {}", format_name(formats[0]), format_name(formats[1]),
                      format_name(formats[2])),
          [=](Trial& trial) {
            const std::array tensors{trial.levels(formats[0], 2 * kPanel, inputs),
                                     trial.levels(formats[1], kPanel, inputs),
                                     trial.levels(formats[2], 40, inputs)};
            const std::vector<float> biases = trial.values(2 * kPanel);
            std::vector<StoredLinear> parts;
            parts.reserve(tensors.size());
            for (const LevelTensor& tensor : tensors) {
              parts.push_back({tensor.stored(), stored_floats(biases, 1, tensor.stored().rows)});
            }
            const Matrix matrix = trial.backend.pack({parts}, WeightFormat::kAsStored);
            std::vector<float> order(inputs);
            for (float& column : order) column = static_cast<float>(trial.below(inputs));
            const Activations x = trial.backend.activations(rows, inputs, ActivationFormat::kInt8);
            trial.backend.reorder(trial.inputs(rows, inputs, matrix.format),
                                  trial.backend.load({stored_floats(order, 1, inputs)}), x);
            multiply(trial, {matrix.format, rows, matrix.outputs, inputs, true, 4}, x, matrix,
                     false);
          }};
}

Scenario row_scenario(WeightFormat format, int rows, int columns) {
  return {fmt::format("norms of {} x {}", rows, columns), [=](Trial& trial) {
            Backend& backend = trial.backend;
            const Tensor x = trial.tensor(rows, columns);
            const RmsNorm norm{trial.vector(columns), kEpsilon};
            const Activations encoded = backend.activations(rows, columns, activations_for(format));
            backend.normalize(x, norm, encoded);
            trial.note(encoded);
            backend.normalize(x, norm, x);
            backend.add_silu(x, trial.tensor(rows, columns, 4));
            std::vector<int> kept;
            for (int row = 0; row < rows; ++row) {
              if (trial.below(3) > 0) kept.push_back(row);
            }
            backend.gather_rows(kept, x, x);
            const Tensor out = backend.tensor(rows, columns);
            std::ranges::reverse(kept);
            backend.gather_rows(kept, x, out);
            trial.note(x);
            trial.note(out);
          }};
}

Scenario gate_scenario(WeightFormat format, int rows, int heads, int head_size) {
  return {fmt::format("gates of {} x {} x {}", rows, heads, head_size), [=](Trial& trial) {
            Backend& backend = trial.backend;
            const int columns = heads * head_size;
            const auto on_new_rows = [&](const auto& operation) {
              const Tensor x = trial.tensor(rows, columns, 2);
              operation(x);
              trial.note(x);
            };
            for (int function = 0; function < kNonlinearities; ++function) {
              const float factor = function % 2 == 0 ? 0.3F : 1;
              on_new_rows([&](const Tensor& x) {
                backend.activate(x, {static_cast<Nonlinearity>(function), factor, 2 - factor});
              });
            }
            on_new_rows([&](const Tensor& x) { backend.softmax(x); });
            on_new_rows([&](const Tensor& x) { backend.normalize(x, {.epsilon = kEpsilon}, x); });
            on_new_rows([&](const Tensor& x) { backend.add(x, trial.tensor(rows, columns)); });
            for (const int weights : {0, head_size, columns}) {
              const RmsNorm norm{weights > 0 ? trial.vector(weights) : Vector(), kEpsilon};
              on_new_rows([&](const Tensor& x) { backend.normalize_heads(x, {head_size, norm}); });
            }
            on_new_rows([&](const Tensor& x) {
              backend.normalize_heads(
                  x, {head_size, {.epsilon = kEpsilon}, std::sqrt(static_cast<float>(head_size))});
            });
            for (const bool choice : {false, true}) {
              const Tensor angles = trial.tensor(rows, head_size / 4 * 2);
              on_new_rows([&](const Tensor& x) { backend.rotate(x, head_size, angles, choice); });
              const Tensor a = trial.tensor(rows, choice ? head_size : columns);
              const Tensor b =
                  choice ? trial.tensor(rows, heads) : trial.vector(columns).in_every_row();
              on_new_rows([&](const Tensor& x) { backend.multiply(a, b, {x, choice, 0.7F}); });
              on_new_rows([&](const Tensor& x) {
                backend.dot_heads(trial.tensor(rows, columns), a, 0.7F, x.slice_columns(0, heads));
              });
            }
            const LayerNorm norm{trial.vector(columns), trial.vector(columns), kEpsilon};
            const Activations rounded = backend.activations(rows, columns, activations_for(format));
            on_new_rows(
                [&](const Tensor& x) { backend.layer_norm(x, norm, x, rounded, Basis::kPlain); });
            trial.note(rounded);
          }};
}

Scenario repeated_scenario(WeightFormat format) {
  return {"a step that is repeated", [=](Trial& trial) {
            constexpr int kSize = 96;
            constexpr int kSteps = 4;
            constexpr int kLayers = 16;
            Backend& backend = trial.backend;
            const Matrix matrix = trial.matrix({kSize, kSize, format});
            const RmsNorm norm{trial.vector(kSize), kEpsilon};
            const Activations encoded = backend.activations(1, kSize, activations_for(format));
            const Tensor x = backend.tensor(1, kSize);
            for (int step = 0; step < kSteps; ++step) {
              const std::vector<float> values = trial.values(kSize);
              backend.write(x, std::as_bytes(std::span(values)));
              for (int layer = 0; layer < kLayers; ++layer) {
                backend.normalize(x, norm, encoded);
                backend.linear(encoded, matrix, Store{x, true}, {});
              }
              trial.note(x);
            }
          }};
}

Scenario logit_scenario(int rows, int vocab_size) {
  return {fmt::format("the best of {} x {} logits", rows, vocab_size), [=](Trial& trial) {
            constexpr int kHidden = 40;
            Backend& backend = trial.backend;
            const auto set = [&](const Tensor& x, int row, float value) {
              backend.write(x.slice_rows(row, 1).slice_columns(trial.below(x.columns), 1),
                            std::as_bytes(std::span(&value, 1)));
            };
            const Tensor logits = trial.tensor(rows, vocab_size);
            const Tensor copy = backend.tensor(rows, vocab_size);
            for (int i = 0; i < 2 * rows; ++i) set(logits, i / 2, 11);
            backend.normalize(logits, {}, copy);
            std::vector<Likely> likeliest(rows * std::min(vocab_size, 3));
            backend.top_tokens(copy, likeliest);
            trial.note(std::as_bytes(std::span(likeliest)));

            const Tensor hidden = trial.tensor(rows, kHidden);
            std::vector<LogitRow> wanted(rows);
            for (int row = 0; row < rows; ++row) {
              wanted[row].whole = trial.below(2) == 0;
              const int fault = trial.below(6);
              if (fault == 0) set(hidden, row, std::numeric_limits<float>::infinity());
              if (fault == 1) set(logits, row, std::numeric_limits<float>::quiet_NaN());
            }
            const HostTensor values = backend.read_logits(logits, hidden, wanted);
            for (int row = 0; row < rows; ++row) {
              wanted[row].whole ? trial.note(values.row(row))
                                : trial.note(std::as_bytes(std::span(&wanted[row].best, 1)));
            }
          }};
}

Scenario product_scenario(const ProductCase& sizes) {
  return {fmt::format("a product of {} rows, {} outputs and {} inputs in {}", sizes.rows,
                      sizes.outputs, sizes.inputs, format_name(sizes.format)),
          [=](Trial& trial) {
            const Activations x = trial.inputs(sizes.rows, sizes.inputs, sizes.format);
            for (const bool gated : {false, true}) multiply(trial, sizes, x, gated);
          }};
}

Scenario expert_scenario(const ExpertCase& sizes) {
  const Routing& routing = sizes.shape.routing;
  return {
      fmt::format("{} rows through {} of {} experts", sizes.rows, routing.per_row, routing.experts),
      [=](Trial& trial) {
        const int hidden = sizes.shape.hidden_size;
        const int size = sizes.shape.expert_size;
        const bool extras = sizes.gating.has_value();
        ExpertLayer layer{.output_scales = extras ? trial.vector(routing.experts) : Vector(),
                          .gating = sizes.gating.value_or(Gating())};
        for (int i = 0; i < routing.experts; ++i) {
          layer.experts.push_back({trial.matrix({size, hidden, sizes.format, extras, true}),
                                   trial.matrix({hidden, size, sizes.format, extras})});
        }
        if (sizes.biased) layer.bias = trial.vector(routing.experts, 0.1F);
        const ExpertInputs inputs{
            trial.inputs(sizes.rows, hidden, sizes.format),
            trial.tensor(sizes.rows, routing.experts + (sizes.shared ? trial.below(2) : 0)),
            sizes.shared ? trial.tensor(sizes.rows, hidden) : Tensor()};
        const Scratch scratch = trial.backend.reserve(sizes.shape, sizes.rows);
        const Tensor out = trial.tensor(sizes.rows, hidden);
        for (const bool add : {true, false}) {
          trial.backend.experts(inputs, layer, scratch, {out, add, 0.6F});
          trial.note(out);
        }
      }};
}

Scenario delta_scenario(WeightFormat format, const DeltaShape& shape, int run_rows) {
  return {fmt::format("the delta rule, with heads of {} x {}", shape.key_size, shape.value_size),
          [=](Trial& trial) {
            Backend& backend = trial.backend;
            const Tensor states = trial.tensor(5, static_cast<int>(shape.state_floats()), 0.1F);
            const DeltaLayer layer{shape,
                                   {states.data, states.stride},
                                   trial.vector(shape.kernel_size * shape.channels()),
                                   trial.vector(shape.value_heads),
                                   trial.vector(shape.value_heads),
                                   shape.is_mamba() ? trial.vector(shape.channels()) : Vector(),
                                   trial.vector(shape.value_heads)};
            const auto [rows, runs, snapshots] = ThreeRuns(run_rows);
            const Tensor channels = trial.tensor(rows, shape.channels());
            backend.delta_rule(channels, trial.tensor(rows, 2 * shape.value_heads, 4), layer,
                               {runs, snapshots});
            const Tensor values = channels.slice_columns(shape.value_column(), shape.value_width());
            trial.note(values);
            // A strip's columns beyond the head hold nothing.
            if (shape.value_size % kStateStrip == 0) trial.note(states);

            const Activations out =
                backend.activations(rows, values.columns, activations_for(format));
            const RmsNorm norm{trial.vector(shape.value_size), kEpsilon};
            backend.normalize_gated(values, norm, trial.tensor(rows, values.columns), out);
            trial.note(out);
          }};
}

Scenario convolution_scenario(int channels, int kernel_size, int own_filters, int run_rows) {
  return {fmt::format("{} filters of {} taps", channels, kernel_size), [=](Trial& trial) {
            ConvolutionLayer layer{channels, kernel_size, {}, trial.vector(kernel_size * channels)};
            const Tensor states =
                trial.tensor(5, static_cast<int>(layer.shape().state_floats()) + 1);
            layer.states = {states.data, states.stride};
            const auto [rows, runs, snapshots] = ThreeRuns(run_rows);
            const Tensor x = trial.tensor(rows, channels);
            const Tensor taps =
                own_filters > 0 ? trial.tensor(rows, own_filters * kernel_size) : Tensor();
            trial.backend.convolve(x, taps, layer, {runs, snapshots});
            trial.note(x);
            trial.note(states);
          }};
}

}  // namespace tandem
