#pragma once

#include <memory>

#include "cli/generator_source.h"

namespace tandem {

// These are for an embedder or a reranker what generator_source.h has for a model that generates.
std::unique_ptr<ModelRegistry> load_only_encoder(const ModelToServe& model,
                                                 const FoundModel& found);
ModelSource find_encoder(const ModelToServe& model, const FoundModel& found,
                         std::shared_ptr<ThreadPool> threads);

}  // namespace tandem
