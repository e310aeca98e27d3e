#include "service/model_registry.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <tuple>
#include <utility>

#include "base/background_thread.h"
#include "base/check.h"
#include "base/log.h"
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

class ModelRegistry::Shelf : public std::enable_shared_from_this<Shelf> {
 public:
  struct Slot {
    ModelSource source;
    std::unique_ptr<ResidentModel> model;
    int leases = 0;
    std::uint64_t last_use = 0;
    bool leaving = false;  // it takes no more requests, or a busy model might never make room
    std::vector<Arrival> waiting;
  };

  // The caller holds the lock.
  ModelLease lease(Slot& slot) {
    ++slot.leases;
    return {slot.model.get(), [self = shared_from_this(), &slot](const ResidentModel* /*model*/) {
              const std::scoped_lock lock(self->mutex);
              if (--slot.leases == 0 && slot.leaving) self->changed.notify_one();
            }};
  }

  void load_on_demand(const std::stop_token& stop) {
    become_background_thread("tandem-loader");
    std::unique_lock lock(mutex);
    while (changed.wait(lock, stop, [&] { return !wanted.empty(); }) && !stop.stop_requested()) {
      Slot& slot = *wanted.front();
      std::string failure;
      if (slot.model == nullptr) {
        if (!make_room(slot.source.card.memory_bytes, lock, stop)) return;
        failure = load(slot, lock);
      }
      wanted.pop_front();
      slot.last_use = ++uses;
      std::vector<Arrival> arrivals = std::exchange(slot.waiting, {});
      ModelLease shared = failure.empty() ? lease(slot) : nullptr;
      lock.unlock();
      for (const Arrival& arrival : arrivals) arrival(shared, failure);
      arrivals.clear();
      shared.reset();
      lock.lock();
    }
  }

  std::mutex mutex;
  std::condition_variable_any changed;
  std::deque<Slot> slots;
  std::deque<Slot*> wanted;  // in the order of their first waiting requests
  std::int64_t free_bytes = 0;
  std::uint64_t uses = 0;
  Observer observer;

 private:
  bool make_room(std::int64_t bytes, std::unique_lock<std::mutex>& lock,
                 const std::stop_token& stop) {
    while (free_bytes < bytes) {
      Slot& oldest = *std::ranges::min_element(slots, {}, [](const Slot& each) {
        return std::tuple(each.model == nullptr, each.leases > 0, each.last_use);
      });
      TANDEM_ASSERT(oldest.model != nullptr);
      oldest.leaving = true;
      if (!changed.wait(lock, stop, [&] { return oldest.leases == 0; })) return false;
      std::unique_ptr<ResidentModel> model = std::move(oldest.model);
      oldest.leaving = false;
      free_bytes += oldest.source.card.memory_bytes;
      lock.unlock();
      log_info("unloading {}, to make room", printable(oldest.source.card.names.front()));
      model.reset();
      lock.lock();
    }
    return true;
  }

  // Returns the cause of a failure. Only this thread changes a card.
  std::string load(Slot& slot, std::unique_lock<std::mutex>& lock) {
    ModelCard& card = slot.source.card;
    const Observer tell = observer;
    lock.unlock();
    log_info("loading {}", printable(card.names.front()));
    std::unique_ptr<ResidentModel> model;
    std::string failure;
    try {
      model = slot.source.load();
      if (tell) tell(card, *model);
    } catch (const std::exception& error) {
      model.reset();
      failure = fmt::format("the model '{}' failed to load: {}", card.names.front(), error.what());
      log_error("{}", failure);
    }
    lock.lock();
    if (model == nullptr) return failure;
    if (const ServedModel* generator = model->generator())
      card.contexts = card_of(*generator).contexts;
    free_bytes -= card.memory_bytes;
    slot.model = std::move(model);
    return {};
  }
};

ModelRegistry::ModelRegistry(std::vector<ModelSource> sources, std::int64_t budget_bytes)
    : shelf_(std::make_shared<Shelf>()) {
  shelf_->free_bytes = budget_bytes;
  for (ModelSource& source : sources) {
    TANDEM_ASSERT(source.card.memory_bytes <= budget_bytes);
    shelf_->slots.push_back({std::move(source)});
  }
  loader_ =
      std::jthread([shelf = shelf_](const std::stop_token& stop) { shelf->load_on_demand(stop); });
}

ModelRegistry::ModelRegistry(ModelCard card, std::unique_ptr<ResidentModel> model)
    : shelf_(std::make_shared<Shelf>()) {
  shelf_->slots.push_back({{std::move(card)}, std::move(model)});
}

ModelRegistry::ModelRegistry(const ServedModel& model)
    : ModelRegistry(card_of(model), std::make_unique<BorrowedModel>(model)) {}

// Open requests hold leases, and the models hold those requests.
ModelRegistry::~ModelRegistry() {
  loader_ = {};
  for (Shelf::Slot& slot : shelf_->slots) {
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
  constexpr std::string_view kTag = ":latest";
  if (!name.ends_with(kTag)) return std::nullopt;
  name.remove_suffix(kTag.size());
  return name.ends_with(kTag) ? std::nullopt : find(name);
}

std::optional<int> ModelRegistry::first_for(ModelTask task) const {
  for (int index = 0; index < size(); ++index) {
    if (shelf_->slots[index].source.card.task == task) return index;
  }
  return std::nullopt;
}

ModelLease ModelRegistry::peek(int index) const {
  const std::scoped_lock lock(shelf_->mutex);
  Shelf::Slot& slot = shelf_->slots[index];
  return slot.model != nullptr ? shelf_->lease(slot) : nullptr;
}

ModelLease ModelRegistry::acquire(int index, Arrival later) const {
  const std::scoped_lock lock(shelf_->mutex);
  Shelf::Slot& slot = shelf_->slots[index];
  if (slot.model != nullptr && !slot.leaving) {
    slot.last_use = ++shelf_->uses;
    return shelf_->lease(slot);
  }
  if (slot.waiting.empty()) shelf_->wanted.push_back(&slot);
  slot.waiting.push_back(std::move(later));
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

ModelCard card_of(const ServedModel& model) {
  const EngineLimits& limits = model.engine().limits();
  ModelCard card{.names = model.names(),
                 .adapters = model.adapters(),
                 .contexts = {limits.max_total_tokens},
                 .commit = model.commit(),
                 .created = model.created()};
  card.contexts.insert(card.contexts.end(), limits.adapter_contexts.begin(),
                       limits.adapter_contexts.end());
  return card;
}

}  // namespace tandem
