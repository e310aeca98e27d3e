#pragma once

#include <memory>

#include "base/thread_pool.h"
#include "cli/commands.h"
#include "service/model_registry.h"

namespace tandem {

struct ModelToServe {
  ModelFlags flags;
  std::string id;
  std::vector<std::string> aliases;
  ApiLimits limits;

  // The id, then the aliases, each once.
  std::vector<std::string> names() const;
};

std::unique_ptr<ModelRegistry> load_only_generator(const ModelToServe& model, FoundModel found);
// One of several. It is planned now, within its flags' memory budget.
ModelSource find_generator(ModelToServe model, FoundModel found,
                           std::shared_ptr<ThreadPool> threads);

}  // namespace tandem
