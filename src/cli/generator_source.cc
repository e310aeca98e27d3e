#include "cli/generator_source.h"

#include <algorithm>
#include <ctime>

#include "cli/fingerprint.h"
#include "cli/loaded_model.h"
#include "service/served_model.h"

namespace tandem {
namespace {

std::vector<std::string> names_of(const std::vector<AdapterSource>& adapters) {
  std::vector<std::string> names(adapters.size());
  std::ranges::transform(adapters, names.begin(), &AdapterSource::name);
  return names;
}

class ResidentGenerator final : public ResidentModel {
 public:
  ResidentGenerator(const ModelToServe& model, FoundModel found,
                    std::shared_ptr<ThreadPool> threads)
      : loaded_(model.flags, std::move(found), std::move(threads)),
        served_(loaded_.checkpoint(), loaded_.tokenizer(), loaded_.engine(),
                {.id = model.id,
                 .aliases = model.aliases,
                 .adapters = names_of(model.flags.engine.adapters),
                 .chat_template = model.flags.chat_template,
                 .variant = variant_of(model.flags, model.limits, loaded_),
                 .commit = loaded_.found().commit(),
                 .limits = model.limits}) {}

  const ServedModel* generator() const override { return &served_; }
  bool healthy() const override { return served_.engine().healthy(); }
  const Blueprint* blueprint() const { return loaded_.blueprint(); }

 private:
  LoadedModel loaded_;
  ServedModel served_;
};

void add_sizes(ModelCard& card, const Blueprint& blueprint) {
  const ModelCost cost(blueprint.profile);
  const Precision precision = blueprint.options.precision;
  card.family = blueprint.spec.family;
  card.precision = precision == Precision::kStored ? blueprint.spec.quantized->quantization.name
                                                   : precision_name(precision);
  card.parameters = cost.parameters();
  card.weight_bytes = cost.weight_bytes();
}

}  // namespace

std::vector<std::string> ModelToServe::names() const {
  std::vector<std::string> all{id};
  for (const std::string& alias : aliases) {
    if (std::ranges::count(all, alias) == 0) all.push_back(alias);
  }
  return all;
}

std::unique_ptr<ModelRegistry> load_only_generator(const ModelToServe& model, FoundModel found) {
  auto resident = std::make_unique<ResidentGenerator>(model, std::move(found), nullptr);
  ModelCard card = card_of(*resident->generator());
  if (const Blueprint* blueprint = resident->blueprint()) add_sizes(card, *blueprint);
  return std::make_unique<ModelRegistry>(std::move(card), std::move(resident));
}

ModelSource find_generator(ModelToServe model, FoundModel found,
                           std::shared_ptr<ThreadPool> threads) {
  // One flag is for models of all lengths, so a shorter one keeps its own.
  EngineOptions& options = model.flags.engine;
  const std::optional<int> context = std::exchange(options.max_total_tokens, std::nullopt);
  const Checkpoint checkpoint(found.folder);
  if (context) {
    options.max_total_tokens = found.engine.max_total_tokens =
        std::min(*context, read_model_spec(checkpoint, options.spec_options()).longest_context);
  }

  const Deployment deployment({checkpoint, found.engine}, threads);
  const Plan plan = deployment.plan();
  ModelCard card{.names = model.names(),
                 .adapters = names_of(options.adapters),
                 .contexts = contexts_of(plan.limits),
                 .commit = found.commit(),
                 .created = std::time(nullptr)};
  std::span<const std::int64_t> bytes = plan.machine_bytes;
  if (deployment.has_gpu()) {
    card.gpu_share = std::min(
        1.0, static_cast<double>(bytes.front()) / static_cast<double>(deployment.gpu_memory()));
    bytes = bytes.subspan(1);
  }
  if (!bytes.empty()) card.memory_bytes = std::min(bytes.front(), *options.memory.budget);
  add_sizes(card, deployment.blueprint());
  card.read_abilities = [folder = found.folder, file = model.flags.chat_template] {
    return read_abilities(Checkpoint(folder), file);
  };
  return {std::move(card),
          [model = std::move(model), found = std::move(found), threads = std::move(threads)] {
            return std::make_unique<ResidentGenerator>(model, found, threads);
          }};
}

}  // namespace tandem
