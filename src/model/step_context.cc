#include "model/step_context.h"

#include "kernels/rope.h"
#include "kernels/rows.h"

namespace tandem {

StepContext::StepContext(Cpu& cpu, const ModelSpec& spec, Precision precision, int max_rows)
    : cpu_(cpu),
      attention_(cpu, arena_, spec.heads, max_rows),
      frequencies_(rope_frequencies(spec.rope, spec.heads.head_size)),
      angles_(Tensor::allocate(arena_, max_rows, spec.heads.head_size)),
      normalized_(Operand::allocate(arena_, max_rows, spec.hidden_size, precision)),
      projected_(Tensor::allocate(arena_, max_rows, spec.heads.projected_width())),
      attended_(Operand::allocate(arena_, max_rows, spec.heads.query_width(), precision)),
      activated_(Operand::allocate(arena_, max_rows, spec.mlp_size, precision)) {
  places_.reserve(max_rows);
  read_rows_.reserve(max_rows);
}

void StepContext::begin(const Step& step) {
  places_.clear();
  read_rows_.clear();
  for (const Step::Row& row : step.rows) {
    if (row.read) read_rows_.push_back(rows());
    places_.push_back({row.position, step.sequences[row.sequence].pages.data()});
  }
  gather_angles(cpu_, frequencies_, places_, angles());
}

Tensor StepContext::keep_read_rows(const Tensor& hidden) {
  keep_rows(projected(), read_rows_);
  for (std::size_t i = 0; i < read_rows_.size(); ++i) places_[i] = places_[read_rows_[i]];
  places_.resize(read_rows_.size());
  return keep_rows(hidden, read_rows_);
}

}  // namespace tandem
