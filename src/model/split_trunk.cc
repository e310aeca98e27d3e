#include "model/split_trunk.h"

namespace tandem {

SplitTrunk::SplitTrunk(Half first, Half second, int boundary, const ModelOptions& options,
                       const ModelSpec& spec)
    : first_(std::move(first)),
      second_(std::move(second)),
      boundary_(boundary),
      hidden_size_(spec.hidden_size),
      entered_(options.hidden_states.entering),
      hidden_(second_.backend.tensor(options.max_rows, spec.row_size())),
      entering_(
          second_.backend.tensor(options.max_rows, options.hidden_states.width(hidden_size_))) {}

void SplitTrunk::start(const Step& step, const Tensor& hidden, const Tensor& entering) {
  first_.layers->start(step, hidden, entering);
  output_ = first_.layers->finish(step).value();
  second_.backend.write(hidden_, first_.backend, output_.hidden);
  second_.layers->start(step, hidden_, entering_);
  const Output last = second_.layers->finish(step).value();

  output_.hidden = hidden.first_rows(last.hidden.rows);
  first_.backend.write(hidden, second_.backend, last.hidden);
  for (int i = 0; i < std::ssize(entered_); ++i) {
    if (entered_[i] < boundary_) continue;
    const int first = i * hidden_size_;
    first_.backend.write(entering.slice_columns(first, hidden_size_), second_.backend,
                         last.entering.slice_columns(first, hidden_size_));
  }
}

}  // namespace tandem
