#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <thread>

#include "service/model_card.h"

namespace tandem {

struct EngineLimits;
class ModelShelf;
class ServedModel;
class ServedEncoder;

// A model in memory. It has one of the two, as its task says.
class ResidentModel {
 public:
  virtual ~ResidentModel() = default;

  virtual const ServedModel* generator() const { return nullptr; }
  virtual const ServedEncoder* encoder() const { return nullptr; }
  virtual bool healthy() const = 0;
};

// Keeps a model loaded while the registry lasts. Any thread may drop it.
using ModelLease = std::shared_ptr<const ResidentModel>;

struct ModelSource {
  ModelCard card;
  std::function<std::unique_ptr<ResidentModel>()> load;  // it may throw
};

// A server's models, by name. Each is loaded when it is first used, and the least recently used
// leave when their memory is needed, idle ones first. Any thread may call it.
class ModelRegistry {
 public:
  // Both must be quick, and must not throw.
  struct Waiter {
    std::function<void(ModelLease lease, const std::string& failure)> on_arrival;  // of either
    std::function<bool()> has_left;
  };
  using Observer = std::function<void(const ModelCard&, const ResidentModel&)>;

  // No model may need more than the budget.
  ModelRegistry(std::vector<ModelSource> sources, std::int64_t budget_bytes);
  // Of one model that is loaded for good.
  ModelRegistry(ModelCard card, std::unique_ptr<ResidentModel> model);
  // `model` must outlive this object.
  explicit ModelRegistry(const ServedModel& model);
  ~ModelRegistry();

  int size() const;
  // Whether it was made of one model.
  bool is_fixed() const { return !loader_.joinable(); }
  ModelCard card(int index) const;
  // By any of its names or its adapters', with or without Ollama's ":latest".
  std::optional<int> find(std::string_view name) const;
  std::optional<int> first_for(ModelTask task) const;

  // Null unless it is loaded. This does not count as a use.
  ModelLease peek(int index) const;
  // Returns a lease if the model is ready. Else it returns null, and another thread tells `waiter`.
  ModelLease acquire(int index, Waiter waiter) const;
  // It hears of the models that are loaded now, and of each later one before any request does.
  void observe(Observer observer) const;

 private:
  std::shared_ptr<ModelShelf> shelf_;  // leases may outlive the registry
  std::jthread loader_;
};

// As a card has them.
std::vector<int> contexts_of(const EngineLimits& limits);
// Of the part that a ServedModel knows.
ModelCard card_of(const ServedModel& model);

}  // namespace tandem
