#pragma once

#include "draft/draft_head.h"
#include "draft/drafters.h"
#include "model/part_files.h"
#include "model/stage.h"

namespace tandem {

// A draft model's layers and head. Rows are added one by one, and run once there are enough of
// them, or once their guesses are asked for.
class DraftModel {
 public:
  // Its cache has `pages`. `most_read` bounds the rows that are read between two calls of guess().
  DraftModel(Backend& backend, const DrafterSpec& spec, int pages, int most_read);

  // That can be added before the next run.
  int room() const { return DraftModelSpec::kMostRows - static_cast<int>(step_.rows.size()); }
  Step& step() { return step_; }
  void run();
  // For the rows that have been read since the last time, as DraftHead gives them.
  std::span<Likely> guess(int count);

 private:
  Backend& backend_;
  const DraftModelSpec model_;
  PartFiles files_;  // the embedding is read from them
  StoredTensor embedding_;
  RmsNorm final_norm_;
  Workspace head_space_;
  DraftHead head_;
  Stage layers_;

  Step step_;
  std::vector<TokenId> tokens_;
  Tensor hidden_;
  Tensor read_;
  int read_rows_ = 0;
};

}  // namespace tandem
