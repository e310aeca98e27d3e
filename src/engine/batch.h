#pragma once

#include <vector>

#include "engine/draft_rows.h"

namespace tandem {

// A step that is under way, and whose rows it holds: those that decode, each with its draft, and
// then those of prompts.
struct Batch {
  Batch(int index, PagePool& pool, int max_sequences, int max_rows, int max_draft_rows)
      : slot(index), drafts(pool, max_draft_rows) {
    sequences.reserve(max_sequences + max_draft_rows);
    step.sequences.reserve(sequences.capacity());
    step.rows.reserve(max_rows);
    step.forks.reserve(max_draft_rows);
  }

  Sequence& sequence_of(const Step::Row& row) const { return *sequences[row.sequence]; }
  int decode_rows() const { return decoding_work.rows; }
  int draft_rows() const { return first_prompt_row - decode_rows(); }
  int prompt_rows() const { return work.rows - first_prompt_row; }

  int slot;  // no two that are under way have the same
  Step step;
  std::vector<Sequence*> sequences;  // for each of the step's
  StepWork work;
  StepWork decoding_work;  // without drafts
  int first_prompt_row = 0;
  DraftRows drafts;
};

}  // namespace tandem
