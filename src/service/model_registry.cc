#include "service/model_registry.h"

#include <algorithm>

#include "base/check.h"
#include "service/model_shelf.h"
#include "service/served_model.h"

namespace tandem {
namespace {

class BorrowedModel final : public ResidentModel {
 public:
  explicit BorrowedModel(const ServedModel& model) : model_(model) {}

  const ServedModel* generator() const override { return &model_; }
  bool healthy() const override { return model_.engine().healthy(); }

 private:
  const ServedModel& model_;
};

}  // namespace

ModelRegistry::ModelRegistry(std::vector<ModelSource> sources, std::int64_t budget_bytes)
    : shelf_(std::make_shared<ModelShelf>()) {
  shelf_->budget_bytes = budget_bytes;
  for (ModelSource& source : sources) {
    TANDEM_ASSERT(source.card.memory_bytes <= budget_bytes);
    shelf_->slots.push_back({std::move(source)});
  }
  loader_ =
      std::jthread([shelf = shelf_](const std::stop_token& stop) { shelf->load_on_demand(stop); });
}

ModelRegistry::ModelRegistry(ModelCard card, std::unique_ptr<ResidentModel> model)
    : shelf_(std::make_shared<ModelShelf>()) {
  shelf_->slots.push_back({{std::move(card)}, std::move(model)});
}

ModelRegistry::ModelRegistry(const ServedModel& model)
    : ModelRegistry(card_of(model), std::make_unique<BorrowedModel>(model)) {}

// Open requests hold leases, and the models hold those requests.
ModelRegistry::~ModelRegistry() {
  loader_ = {};
  for (ModelShelf::Slot& slot : shelf_->slots) {
    slot.waiting.clear();
    slot.model.reset();
  }
}

int ModelRegistry::size() const { return static_cast<int>(shelf_->slots.size()); }

ModelCard ModelRegistry::card(int index) const {
  const std::scoped_lock lock(shelf_->mutex);
  return shelf_->slots[index].source.card;
}

std::optional<int> ModelRegistry::find(std::string_view name) const {
  for (int index = 0; index < size(); ++index) {
    const ModelCard& card = shelf_->slots[index].source.card;
    if (std::ranges::count(card.names, name) + std::ranges::count(card.adapters, name) > 0)
      return index;
  }
  const std::string_view bare = without_latest_tag(name);
  return bare != name && without_latest_tag(bare) == bare ? find(bare) : std::nullopt;
}

std::optional<int> ModelRegistry::first_for(ModelTask task) const {
  for (int index = 0; index < size(); ++index) {
    if (shelf_->slots[index].source.card.task == task) return index;
  }
  return std::nullopt;
}

ModelLease ModelRegistry::peek(int index) const {
  const std::scoped_lock lock(shelf_->mutex);
  ModelShelf::Slot& slot = shelf_->slots[index];
  return slot.model != nullptr ? shelf_->lease(slot) : nullptr;
}

ModelLease ModelRegistry::acquire(int index, Waiter waiter) const {
  const std::scoped_lock lock(shelf_->mutex);
  ModelShelf::Slot& slot = shelf_->slots[index];
  if (slot.model != nullptr && !slot.leaving) {
    slot.last_use = ++shelf_->uses;
    return shelf_->lease(slot);
  }
  if (slot.waiting.empty()) shelf_->wanted.push_back(&slot);
  slot.waiting.push_back(std::move(waiter));
  shelf_->changed.notify_one();
  return nullptr;
}

void ModelRegistry::observe(Observer observer) const {
  for (int index = 0; index < size(); ++index) {
    if (const ModelLease model = peek(index)) observer(card(index), *model);
  }
  const std::scoped_lock lock(shelf_->mutex);
  shelf_->observer = std::move(observer);
}

std::vector<int> contexts_of(const EngineLimits& limits) {
  std::vector<int> contexts = limits.adapter_contexts;
  contexts.insert(contexts.begin(), limits.max_total_tokens);
  return contexts;
}

ModelCard card_of(const ServedModel& model) {
  return {.names = model.names(),
          .adapters = model.adapters(),
          .contexts = contexts_of(model.engine().limits()),
          .commit = model.commit(),
          .created = model.created()};
}

}  // namespace tandem
