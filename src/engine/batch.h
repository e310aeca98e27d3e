#pragma once

#include <vector>

#include "engine/cost_model.h"
#include "engine/sequence.h"
#include "model/step.h"

namespace tandem {

// A step that is under way, and whose rows it holds: those that decode, each followed by its extra
// rows, and then those of prompts.
struct Batch {
  Batch(int index, int max_sequences, int max_rows, int max_extra_rows) : slot(index) {
    sequences.reserve(max_sequences + max_extra_rows);
    step.sequences.reserve(sequences.capacity());
    step.rows.reserve(max_rows);
    step.forks.reserve(max_extra_rows * kMostCacheGroups);
  }

  Sequence& sequence_of(const Step::Row& row) const { return *sequences[row.sequence]; }
  int decode_rows() const { return decoding_work.rows; }
  int extra_rows() const { return first_prompt_row - decode_rows(); }
  int prompt_rows() const { return work.rows - first_prompt_row; }

  int slot;  // no two that are under way have the same
  Step step;
  std::vector<Sequence*> sequences;  // for each of the step's
  StepWork work;
  StepWork decoding_work;  // without extra rows
  int first_prompt_row = 0;
};

}  // namespace tandem
