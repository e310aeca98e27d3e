#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <span>
#include <vector>

#include "service/model_registry.h"

namespace tandem {

// A ModelRegistry's state, and the work of the thread that loads and unloads its models.
class ModelShelf : public std::enable_shared_from_this<ModelShelf> {
 public:
  struct Slot {
    ModelSource source;
    std::unique_ptr<ResidentModel> model;
    int leases = 0;
    std::uint64_t last_use = 0;
    bool leaving = false;  // it takes no more requests, or a busy model might never make room
    std::vector<ModelRegistry::Waiter> waiting;
    std::string failure;  // of its last load
    double failed_at = 0;
  };

  // The caller holds the lock.
  ModelLease lease(Slot& slot);
  void load_on_demand(const std::stop_token& stop);

  std::mutex mutex;  // for all that follows
  std::condition_variable_any changed;
  std::deque<Slot> slots;
  std::vector<Slot*> wanted;  // in the order of their first waiting requests
  std::int64_t budget_bytes = 0;
  std::uint64_t uses = 0;
  ModelRegistry::Observer observer;

 private:
  using Lock = std::unique_lock<std::mutex>;
  using Slots = std::vector<Slot*>;

  // Returns false if nothing can be done before a request comes or ends.
  bool serve_one(Lock& lock);
  bool fits(const Slots& coming, const Slots& going) const;
  Slots choose_victims(Slot& coming);
  void unload(Slot& slot, Lock& lock);
  void load(Slot& slot, Lock& lock);
  void answer(Slot& slot, Lock& lock);
};

}  // namespace tandem
