#include "engine/runtime.h"

#include "base/log.h"
#include "base/resources.h"
#include "base/units.h"

namespace tandem {

Runtime::Runtime(const std::filesystem::path& folder, const EngineOptions& options)
    : spec_(read_model_spec(folder)),
      plan_(make_plan(spec_, options, available_memory())),
      cpu_(options.isa.value_or(supported_isas().back()),
           options.threads ? *options.threads : compute_threads(allowed_cores())),
      model_(cpu_, folder, spec_, plan_.model),
      engine_(cpu_, model_, plan_.scheduler, plan_.max_total_tokens) {
  for (const std::string& key : spec_.unknown_keys) {
    log_warning("config.json: {} is no setting of a {} model, and is ignored", key, spec_.family);
  }
  log_info("loaded a {} model: {} of {} weights, {} kernels, {} thread(s)", spec_.family,
           format_bytes(plan_.weight_bytes), precision_name(options.precision), isa_name(isa()),
           threads());
  log_info("context of {} tokens; the KV cache grows to {} tokens ({})", plan_.max_total_tokens,
           plan_.model.pages * kPageTokens, format_bytes(plan_.cache_bytes));
}

}  // namespace tandem
