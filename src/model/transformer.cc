#include "model/transformer.h"

#include "base/check.h"
#include "model/stage.h"

namespace tandem {

Transformer::Transformer(Backend& backend, const Checkpoint& checkpoint, const ModelSpec& spec,
                         const ModelOptions& options, std::unique_ptr<Trunk> trunk,
                         HeadGroup head_group)
    : backend_(backend),
      vocab_size_(spec.vocab_size),
      hidden_size_(spec.hidden_size),
      final_states_(options.hidden_states.final),
      extra_columns_(options.hidden_states.extra_columns),
      head_group_(std::move(head_group)),
      head_(backend, checkpoint, spec, options.formats.weights, head_group_.group),
      embedding_check_(head_.ends().embedding()),
      trunk_(std::move(trunk)),
      hidden_(backend.tensor(options.max_rows, spec.row_size())),
      state_room_(backend.tensor(options.max_rows, options.hidden_states.width(spec.hidden_size))) {
  if (!trunk_) {
    trunk_ = std::make_unique<Stage>(backend, checkpoint, spec, options, LayerRange::all(spec));
  }
  tokens_.reserve(options.max_rows);
  read_rows_.reserve(options.max_rows);
}

void Transformer::start(const Step& step) {
  TANDEM_ASSERT(std::ssize(step.rows) <= hidden_.rows);
  tokens_.clear();
  for (const Step::Row& row : step.rows) {
    TANDEM_ASSERT(row.token >= 0 && row.token < vocab_size_);
    tokens_.push_back(row.token);
  }
  const Tensor hidden = hidden_.first_rows(static_cast<int>(tokens_.size()));
  head_.ends().embed(tokens_, hidden);
  trunk_->start(step, hidden, state_room_);
}

std::optional<RemoteCost> Transformer::finish(const Step& step) {
  const std::optional<Trunk::Output> output = trunk_->finish(step);
  if (!output) return std::nullopt;
  read_rows_.clear();
  for (int row = 0; row < std::ssize(step.rows); ++row) {
    if (step.rows[row].read) read_rows_.push_back(row);
  }
  read_states_ = output->hidden;
  hidden_states_ = final_states_ == HiddenStateRequest::kNone ? output->entering : state_room_;
  if (final_states_ == HiddenStateRequest::kOfAllRows) {
    keep_final_states(read_states_, 0);
    backend_.gather_rows(read_rows_, read_states_, read_states_);
    read_states_.rows = static_cast<int>(read_rows_.size());
  } else if (final_states_ == HiddenStateRequest::kOfReadRows) {
    normalize_read_rows();
  }
  TANDEM_ASSERT(read_states_.rows == std::ssize(read_rows_));
  // Otherwise the wait for its logits ends the step.
  if (read_rows_.empty()) backend_.wait();
  return output->cost;
}

// Into their places among all rows, a run of consecutive ones at a time.
void Transformer::normalize_read_rows() {
  for (int first = 0, end = 1; first < std::ssize(read_rows_); first = end++) {
    while (end < std::ssize(read_rows_) && read_rows_[end] == read_rows_[end - 1] + 1) ++end;
    keep_final_states(read_states_.slice_rows(first, end - first), read_rows_[first]);
  }
}

void Transformer::keep_final_states(const Tensor& rows, int first) {
  const int extra = state_room_.columns - extra_columns_;
  const Tensor room = state_room_.slice_rows(first, rows.rows);
  backend_.normalize(rows.slice_columns(0, hidden_size_), head_.ends().final_norm(),
                     room.slice_columns(extra - hidden_size_, hidden_size_));
  if (extra_columns_ == 0) return;
  backend_.normalize(rows.slice_columns(hidden_size_, extra_columns_), {},
                     room.slice_columns(extra, extra_columns_));
}

HostTensor Transformer::read_logits(int first, std::span<LogitRow> rows) {
  const int count = static_cast<int>(rows.size());
  TANDEM_ASSERT(count <= kLogitRows && first + count <= read_states_.rows);
  const Tensor states = read_states_.slice_rows(first, count).slice_columns(0, hidden_size_);
  if (head_.is_split()) head_group_.hand_out(states, rows);
  return head_.read_logits(states, rows);
}

}  // namespace tandem
