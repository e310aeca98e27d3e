#pragma once

#include "draft/draft_head.h"
#include "draft/drafters.h"

namespace tandem {

// What a drafter's embedding and head are loaded from. It may borrow either from the model.
struct DraftSources {
  const ModelSpec& target;
  const DrafterSpec& spec;
  TensorSource& tensors;  // the drafter's
  WeightLoader own;
  WeightLoader model;
  Workspace& space;
};

StoredTensor find_draft_embedding(const DraftSources& from, const std::string& prefix,
                                  int hidden_size);
DraftHead load_draft_head(const DraftSources& from, int hidden_size);
DraftHead borrow_head(const DraftSources& from);

}  // namespace tandem
