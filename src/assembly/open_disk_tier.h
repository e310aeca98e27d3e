#pragma once

#include <memory>

#include "assembly/plan.h"
#include "cache/disk/disk_tier.h"
#include "model/model.h"

namespace tandem {

// Null unless the options name a folder. The first time that it meets a model's files, it reads
// them whole.
std::unique_ptr<DiskTier> open_disk_tier(const Blueprint& blueprint, const Plan& plan,
                                         ThreadPool& threads, const Model& model,
                                         const Speculator& speculator);

}  // namespace tandem
