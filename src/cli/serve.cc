#include "api/serve.h"

#include "cli/commands.h"
#include "engine/runtime.h"

namespace tandem {

void run_serve(const ModelFlags& model, const ServeFlags& flags) {
  HttpListener listener(flags.host, flags.port);
  const std::filesystem::path folder = find_checkpoint(model);
  Runtime runtime(folder, model.engine);
  const ServedModel served(folder, runtime.engine(),
                           {.id = model.model,
                            .aliases = flags.aliases,
                            .chat_template = model.chat_template,
                            .variant = std::string(precision_name(model.engine.precision))});
  serve_api(std::move(listener), served, {.api_key = flags.api_key});
}

}  // namespace tandem
