#include "model/encoder/encoder.h"

#include <algorithm>
#include <numeric>

#include "base/check.h"
#include "base/error.h"
#include "checkpoint/safetensors.h"

namespace tandem {

// Texts of under four tokens are too rare to keep a page for each row.
Encoder::Encoder(Backend& backend, const EncoderSpec& spec, Formats formats, int step_rows)
    : backend_(backend),
      limits_{step_rows, divide_up(step_rows, 4)},
      most_rows_(std::max(step_rows, spec.text.max_tokens)),
      pages_(most_rows_ / kPageTokens + limits_.texts),
      body_(spec.load(
          backend, spec,
          {formats, spec.causal ? step_rows : most_rows_, {{static_cast<int>(pages_.size())}}})),
      pooled_(backend.tensor(limits_.texts, spec.pooled_size())),
      outputs_(pooled_) {
  std::iota(pages_.begin(), pages_.end(), 0);
  for (const DenseSpec& dense : spec.dense) add_dense(dense);
  body_->require_all_used();
  step_.rows.reserve(most_rows_);
  step_.sequences.reserve(limits_.texts);
}

void Encoder::add_dense(const DenseSpec& spec) {
  const int inputs = outputs_.columns;
  std::optional<Safetensors> file;
  if (!spec.file.empty()) {
    if (!std::filesystem::exists(spec.file)) {
      fail(
          "{} is missing, and pickled weights are never loaded. Load the model in "
          "sentence-transformers, save it, and give that folder",
          spec.file.string());
    }
    file.emplace(spec.file, "config.json");
  }
  const WeightLoader weights(file ? &*file : nullptr, {}, backend_, WeightFormat::kF32);
  const Matrix matrix =
      weights.pack_one(file ? weights.linear(spec.name, spec.outputs, inputs, spec.bias)
                            : body_->find_linear(spec, inputs));
  if (file) file->require_all_used();
  outputs_ = backend_.tensor(limits_.texts, spec.outputs);
  dense_.push_back({matrix, backend_.activations(limits_.texts, inputs, ActivationFormat::kF32),
                    outputs_, spec.function});
}

std::int64_t Encoder::cache_bytes() const {
  return static_cast<std::int64_t>(body_->kv_store().layers().front().cache.page_stride *
                                   pages_.size());
}

void Encoder::lay_out(std::span<const EncoderInput* const> texts) {
  TANDEM_ASSERT(std::ssize(texts) <= limits_.texts);
  step_.clear();
  std::span<const PageId> free = pages_;
  for (const EncoderInput* text : texts) {
    const int length = static_cast<int>(text->tokens.size());
    TANDEM_ASSERT(text->unpooled < length && std::ssize(step_.rows) + length <= most_rows_);
    const int sequence = static_cast<int>(step_.sequences.size());
    for (int position = 0; position < length; ++position)
      step_.rows.push_back({text->tokens[position], position, sequence, position == length - 1});
    const int pages = divide_up(length, kPageTokens);
    step_.sequences.push_back({.pages = {free.first(pages)}});
    free = free.subspan(pages);
  }
}

HostTensor Encoder::encode(std::span<const EncoderInput* const> texts) {
  lay_out(texts);
  Tensor x = pooled_.first_rows(static_cast<int>(texts.size()));
  body_->pool(step_, texts, x);
  for (const auto& [matrix, input, output, function] : dense_) {
    backend_.normalize(x, {}, input);
    x = output.first_rows(x.rows);
    backend_.linear(input.first_rows(x.rows), matrix, Store{x}, {});
    if (function) backend_.activate(x, {*function});
  }
  return backend_.read(x);
}

}  // namespace tandem
