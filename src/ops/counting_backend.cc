#include "ops/counting_backend.h"

#include <algorithm>

namespace tandem {
namespace {

// With no memory to point to, a matrix's handle holds its number of weights, without the padding.
MatrixCost counted(const Matrix& matrix) {
  return {static_cast<std::int64_t>(matrix.packed.value),
          static_cast<std::int64_t>(matrix.bytes())};
}

std::int64_t values_in(const StoredTensor& tensor) {
  return std::int64_t{tensor.rows} * tensor.columns;
}

}  // namespace

MatrixCost MatrixCost::of(std::int64_t outputs, std::int64_t inputs, WeightFormat format) {
  const std::size_t bytes =
      panel_bytes(format_for_floats(format), static_cast<int>(divide_up(inputs, kGroup)));
  return {outputs * inputs, divide_up(outputs, kPanel) * static_cast<std::int64_t>(bytes)};
}

Address<std::byte> CountingBackend::allocate(std::size_t bytes, Use use) {
  if (use == Use::kWork) working_bytes_ += static_cast<std::int64_t>(bytes);
  return {};
}

Matrix CountingBackend::pack(const StoredMatrix& stored, WeightFormat format) {
  Matrix matrix = stored.shape(format);
  for (const auto& [weight, bias, role] : stored.parts) {
    matrix.packed.value += stored.layout == StoredMatrix::kChosenRows
                               ? stored.chosen_rows.size() * weight.columns
                               : values_in(weight);
    if (bias) loaded_.vector_parameters += values_in(*bias);
  }
  if (!stored.chosen_panels.empty())
    matrix.packed.value = std::uintptr_t{1} * matrix.outputs * matrix.inputs;
  loaded_.matrices = loaded_.matrices + counted(matrix);
  census_.add(stored, format);
  return matrix;
}

HostTensor CountingBackend::read(const Tensor& x) {
  zeros_.resize(x.columns);
  return {zeros_.data(), x.rows, x.columns, 0};
}

Vector CountingBackend::load(const StoredVector& stored) {
  loaded_.vector_parameters += values_in(stored.tensor);
  return {{}, static_cast<int>(values_in(stored.tensor))};
}

Scratch CountingBackend::reserve(const HeadShape& attention, int max_rows) {
  if (std::ranges::count(attention_shapes_, attention) > 0) return {};
  attention_shapes_.push_back(attention);
  const auto row_bytes =
      static_cast<std::int64_t>(attention.query_heads * partial_bytes(attention.value_size()));
  working_bytes_ += row_bytes * max_rows;
  spare_bytes_ += row_bytes * kSparePartialRows;
  return {};
}

Scratch CountingBackend::reserve(const ExpertShape& experts, int max_rows) {
  const auto known = std::ranges::find(expert_shapes_, experts);
  const Scratch scratch{static_cast<int>(known - expert_shapes_.begin())};
  if (known != expert_shapes_.end()) return scratch;
  expert_shapes_.push_back(experts);
  // Each choice of a row has an input, an activation and an output.
  const int choices = max_rows * experts.routing.per_row;
  activations(choices, experts.hidden_size, experts.activations);
  activations(choices, experts.expert_size, experts.activations);
  tensor(choices, experts.hidden_size);
  tensor(max_rows, experts.routing.scratch_size());
  return scratch;
}

Scratch CountingBackend::reserve(const IndexShape& index, int /*max_rows*/) {
  index_shapes_.push_back(index);
  return Scratch{static_cast<int>(index_shapes_.size()) - 1};
}

void CountingBackend::linear(const Activations& x, const Matrix& matrix, const Epilogue& epilogue,
                             const LoraUpdates& /*updates*/) {
  if (x.rows == 0) return;
  work_.matrices = work_.matrices + counted(matrix);
  if (const auto* gate = std::get_if<Gate>(&epilogue)) mlp_size_ = gate->out.columns;
  if (const auto* activate = std::get_if<Activate>(&epilogue)) mlp_size_ = activate->out.columns;
}

void CountingBackend::linear_by_head(const Activations& x, std::span<const Matrix> matrices,
                                     const Tensor& out) {
  for (const Matrix& matrix : matrices) linear(x, matrix, Store{out}, {});
}

void CountingBackend::experts(const ExpertInputs& inputs, const ExpertLayer& layer, Scratch scratch,
                              const Store& /*store*/) {
  if (inputs.x.rows == 0) return;
  const ExpertShape& shape = expert_shapes_[static_cast<int>(scratch)];
  work_.expert =
      work_.expert + counted(layer.experts.front().gate_up) + counted(layer.experts.front().down);
  work_.experts = shape.routing.experts;
  work_.experts_per_row = shape.routing.per_row;
  mlp_size_ = shape.expert_size;
}

void CountingBackend::attention(const Tensor& queries, std::span<const RowPlace> /*places*/,
                                const AttentionLayer& layer, Scratch /*scratch*/,
                                const Activations& /*out*/) {
  if (queries.rows == 0) return;
  heads_ = layer.cache.shape;
  work_.key_operations += 2LL * heads_.query_heads * (heads_.head_size + heads_.value_size());
  work_.key_bytes += static_cast<std::int64_t>(layer.cache.token_bytes());
  work_.window = layer.chosen.columns > 0 ? layer.budget.tokens : layer.window;
}

void CountingBackend::choose_keys(const Tensor& queries, const Tensor& /*weights*/,
                                  std::span<const RowPlace> /*places*/, const PagedCache& keys,
                                  Scratch scratch, const Tensor& /*chosen*/) {
  if (queries.rows == 0) return;
  const int group = index_shapes_[static_cast<int>(scratch)].budget.group;
  work_.index_operations += 2LL * queries.columns / group;
  work_.index_bytes += static_cast<std::int64_t>(keys.token_bytes()) / group;
}

void CountingBackend::delta_rule(const Tensor& channels, const Tensor& /*gates*/,
                                 const DeltaLayer& layer, const StateChanges& /*changes*/) {
  if (channels.rows == 0) return;
  // A decay and two or three multiply-adds, for each value of the state.
  const std::int64_t each = layer.shape.is_mamba() ? 5 : 7;
  work_.state_operations += each * layer.shape.value_width() * layer.shape.key_size;
}

}  // namespace tandem
