#include "cli/served_models.h"

#include <algorithm>
#include <set>

#include "assembly/open_cpu.h"
#include "base/log.h"
#include "base/resources.h"
#include "base/units.h"
#include "checkpoint/model_folder.h"
#include "cli/encoder_source.h"
#include "cli/generator_source.h"
#include "model/encoder/encoder_spec.h"

namespace tandem {
namespace {

// The flags that name files, names or positions are about the first MODEL.
ModelFlags flags_for_another(const ModelFlags& first, std::string model) {
  ModelFlags flags{.model = std::move(model), .hub_cache = first.hub_cache, .engine = first.engine};
  flags.engine.rope = {};
  flags.engine.adapters.clear();
  return flags;
}

std::vector<ModelToServe> list_models_to_serve(const ModelFlags& first, const ServeFlags& flags) {
  std::vector<ModelToServe> models;
  std::set<std::string> taken(flags.aliases.begin(), flags.aliases.end());
  for (const AdapterSource& adapter : first.engine.adapters) taken.insert(adapter.name);
  if (!first.model.empty()) {
    taken.insert(first.model);
    models.push_back({first, first.model, flags.aliases, flags.limits});
  }
  for (const std::string& model : flags.further_models) {
    if (!taken.insert(model).second) fail("the name {} is given twice", printable(model));
    models.push_back({flags_for_another(first, model), model, {}, flags.limits});
  }
  if (!flags.models_dir) return models;
  for (const auto& [name, path] : list_model_folder(*flags.models_dir)) {
    if (taken.insert(name).second) {
      models.push_back({flags_for_another(first, path), name, {}, flags.limits});
    } else {
      log_warning("leaving out {}, since its name is taken", printable(path.string()));
    }
  }
  if (models.empty()) {
    fail("{} has no GGUF file, and no folder with a config.json",
         printable(flags.models_dir->string()));
  }
  return models;
}

// Calls `action`. If that throws, the log says why the model is left out.
template <typename Action>
void try_for(const ModelToServe& model, const Action& action) {
  try {
    action();
  } catch (const std::runtime_error& error) {
    log_error("leaving out {}: {}", printable(model.id), error.what());
  }
}

std::unique_ptr<ModelRegistry> open_several(std::vector<ModelToServe> models, std::int64_t budget) {
  struct Located {
    ModelToServe& model;
    FoundModel found;
    bool encodes;
  };
  std::vector<Located> located;
  for (ModelToServe& model : models) {
    model.flags.engine.memory.budget = budget;
    try_for(model, [&] {
      // The context that is asked for may be too long for this one.
      ModelFlags flags = model.flags;
      flags.engine.max_total_tokens.reset();
      const FoundModel found = find_served_checkpoint(flags);
      located.push_back({model, found, is_encoder(Checkpoint(found.folder))});
    });
  }
  const auto generators = static_cast<int>(std::ranges::count(located, false, &Located::encodes));
  const std::shared_ptr<ThreadPool> threads = start_threads(models.front().flags.engine);
  std::vector<ModelSource> sources;
  for (Located& each : located) {
    each.found.engine.memory.kv_pools = std::max(generators, 1);
    try_for(each.model, [&] {
      sources.push_back(each.encodes ? find_encoder(each.model, each.found, threads)
                                     : find_generator(each.model, each.found, threads));
      log_info("serving {}, which takes up to {} of the host's memory once it is loaded",
               printable(each.model.id), format_bytes(sources.back().card.memory_bytes));
    });
  }
  if (sources.empty()) fail("none of the models can run here; the lines above say why");
  log_info("the models share {} thread(s) and {}, and each is loaded when it is first used",
           threads->threads(), format_bytes(budget));
  return std::make_unique<ModelRegistry>(std::move(sources), budget);
}

}  // namespace

std::unique_ptr<ModelRegistry> open_models(const ModelFlags& first, const ServeFlags& flags) {
  std::vector<ModelToServe> models = list_models_to_serve(first, flags);
  std::optional<std::int64_t> budget;
  if (flags.memory_gib) budget = static_cast<std::int64_t>(*flags.memory_gib * (1 << 30));
  if (flags.has_several_models())
    return open_several(std::move(models), budget.value_or(available_memory()));
  ModelToServe& only = models.front();
  only.flags.engine.memory.budget = budget;
  const FoundModel found = find_served_checkpoint(only.flags);
  return is_encoder(Checkpoint(found.folder)) ? load_only_encoder(only, found)
                                              : load_only_generator(only, found);
}

}  // namespace tandem
