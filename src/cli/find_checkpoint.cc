#include "base/resources.h"
#include "checkpoint/hub.h"
#include "cli/commands.h"

namespace tandem {
namespace {

std::filesystem::path resolve(const ModelFlags& flags, bool config_only) {
  HubOptions hub = HubOptions::from_environment();
  hub.revision = flags.revision;
  if (flags.hub_cache) hub.cache = *flags.hub_cache;
  hub.config_only = config_only;
  hub.check_config = [&](const std::filesystem::path& folder) {
    make_plan(read_model_spec(folder), flags.engine, available_memory());
  };
  try {
    return resolve_model(flags.model, hub);
  } catch (const Error& error) {
    throw ModelUnavailable(error.what());
  }
}

}  // namespace

std::filesystem::path find_checkpoint(const ModelFlags& flags) { return resolve(flags, false); }

std::filesystem::path find_config(const ModelFlags& flags) { return resolve(flags, true); }

}  // namespace tandem
