#include "base/resources.h"
#include "checkpoint/hub.h"
#include "cli/commands.h"

namespace tandem {

std::filesystem::path find_checkpoint(const ModelFlags& flags) {
  HubOptions hub = HubOptions::from_environment();
  hub.revision = flags.revision;
  hub.check_config = [&](const std::filesystem::path& folder) {
    make_plan(read_model_spec(folder), flags.engine, available_memory());
  };
  try {
    return resolve_model(flags.model, hub);
  } catch (const Error& error) {
    throw ModelUnavailable(error.what());
  }
}

}  // namespace tandem
