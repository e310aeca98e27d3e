#include "model/layers/hyper_connection.h"

namespace tandem {
namespace {

// Their errors reach every branch, and they are small.
std::vector<LinearSpec> down_linears(const HyperConnection::Spec& spec, bool writes) {
  std::vector<LinearSpec> linears{
      {"input_mix_weight_down", spec.rank, false, LinearRole::kSensitive}};
  if (writes)
    linears.push_back({"block_inject_weight", spec.streams.count, false, LinearRole::kSensitive});
  return linears;
}

}  // namespace

HyperConnection::HyperConnection(const LayerKit& kit, const Spec& spec, bool writes)
    : streams_(spec.streams),
      norm_(load_norm(kit.weights, "hc_norm", streams_.width(), spec.norm)),
      down_(kit, streams_.width(), down_linears(spec, writes)),
      up_(kit, spec.rank,
          {{"input_mix_weight_up", streams_.width(), false, LinearRole::kSensitive}}),
      normalized_(kit.space.tensor("normalized streams", streams_.width())),
      input_(kit.activations("streams", streams_.width())),
      reduced_(kit.space.tensor("reduced streams", down_.outputs())),
      reduced_input_(kit.activations("reduced streams", spec.rank)),
      gates_(kit.space.tensor("stream gates", streams_.width())),
      output_(kit.space.tensor("branch output", streams_.size)) {}

Input HyperConnection::read(const Tensor& row, StepContext& step) const {
  Backend& backend = step.backend();
  const float share = 1 / static_cast<float>(streams_.count);
  const int rank = reduced_input_.columns;
  step.copy(normalized_, streams_.all(row));
  backend.normalize_heads(step.rows_of(normalized_), {streams_.size, norm_});
  down_(Input{normalized_}.into(input_, step), Store{.out = reduced_, .scale = share}, step);
  if (reduced_.columns > rank) {
    step.copy(streams_.weights(row), reduced_.slice_columns(rank, streams_.count));
    backend.activate(step.rows_of(streams_.weights(row)), {Nonlinearity::kSigmoid, 1, 2});
  }

  const Tensor reduced = step.rows_of(reduced_).slice_columns(0, rank);
  backend.activate(reduced, {Nonlinearity::kSilu});
  const Tensor gates = up_.into(gates_, Input{reduced}.into(reduced_input_, step), step);
  backend.activate(gates, {Nonlinearity::kSigmoid});
  for (int i = 0; i < streams_.count; ++i) {
    backend.multiply(streams_.one(gates, i), streams_.one(normalized_, i),
                     {streams_.mix(row), i > 0, share});
  }
  return {streams_.mix(row)};
}

void HyperConnection::write(const Tensor& row, const Branch& branch, StepContext& step) const {
  step.store(output_, branch);
  step.backend().multiply(step.rows_of(output_), streams_.weights(row), {streams_.all(row), true});
}

}  // namespace tandem
