#include "service/model_shelf.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "base/background_thread.h"
#include "base/check.h"
#include "base/clock.h"
#include "base/log.h"

namespace tandem {
namespace {

// For this long after its failure, no other model has to make room for one.
constexpr double kQuarantineSeconds = 600;
// Waiters leave without a word.
constexpr auto kWaiterCheck = std::chrono::milliseconds(500);

}  // namespace

ModelLease ModelShelf::lease(Slot& slot) {
  ++slot.leases;
  return {slot.model.get(), [self = shared_from_this(), &slot](const ResidentModel* /*model*/) {
            const std::scoped_lock lock(self->mutex);
            if (--slot.leases == 0 && !self->wanted.empty()) self->changed.notify_one();
          }};
}

void ModelShelf::load_on_demand(const std::stop_token& stop) {
  become_background_thread("tandem-loader");
  Lock lock(mutex);
  while (changed.wait(lock, stop, [&] { return !wanted.empty(); }) && !stop.stop_requested()) {
    if (!serve_one(lock) && !wanted.empty()) changed.wait_for(lock, kWaiterCheck);
    if (!wanted.empty()) continue;
    for (Slot& slot : slots) slot.leaving = false;
  }
}

bool ModelShelf::serve_one(Lock& lock) {
  std::erase_if(wanted, [](Slot* slot) {
    std::erase_if(slot->waiting, [](const ModelRegistry::Waiter& each) { return each.has_left(); });
    return slot->waiting.empty();
  });
  const auto absent = std::ranges::find_if(wanted, [](const Slot* slot) { return !slot->model; });
  Slot* first = absent != wanted.end() ? *absent : nullptr;
  Slots victims = first != nullptr ? choose_victims(*first) : Slots();
  if (!victims.empty() && !first->failure.empty() &&
      steady_seconds() < first->failed_at + kQuarantineSeconds) {
    answer(*first, lock);
    return true;
  }
  for (Slot& slot : slots) slot.leaving = std::ranges::count(victims, &slot) > 0;

  const bool has_room =
      std::ranges::all_of(victims, [](const Slot* slot) { return slot->leases == 0; });
  // Others go ahead while it waits, if they take none of its room.
  const auto next = std::ranges::find_if(wanted, [&](Slot* slot) {
    if (slot->model) return !slot->leaving;
    return slot == first ? has_room : fits({slot}, {}) && fits({slot, first}, victims);
  });
  if (next == wanted.end()) return false;
  Slot& slot = **next;
  if (&slot == first && !victims.empty()) {
    unload(*victims.front(), lock);
    return true;
  }
  if (!slot.model) load(slot, lock);
  answer(slot, lock);
  return true;
}

bool ModelShelf::fits(const Slots& coming, const Slots& going) const {
  std::int64_t bytes = 0;
  double gpu_share = 0;
  for (const Slot& slot : slots) {
    if (slot.model ? std::ranges::count(going, &slot) > 0 : std::ranges::count(coming, &slot) == 0)
      continue;
    bytes += slot.source.card.memory_bytes;
    gpu_share += slot.source.card.gpu_share;
  }
  return bytes <= budget_bytes && gpu_share <= 1;
}

// The least recently used, idle ones first, without those that need not leave after all.
ModelShelf::Slots ModelShelf::choose_victims(Slot& coming) {
  Slots victims;
  for (Slot& slot : slots) {
    if (slot.model) victims.push_back(&slot);
  }
  std::ranges::sort(victims, {}, [](const Slot* slot) {
    return std::tuple(slot->leases > 0, !slot->leaving, slot->last_use);
  });
  for (std::size_t index = victims.size(); index-- > 0;) {
    Slots others = victims;
    others.erase(others.begin() + static_cast<std::ptrdiff_t>(index));
    if (fits({&coming}, others)) victims = std::move(others);
  }
  TANDEM_ASSERT(fits({&coming}, victims));
  return victims;
}

void ModelShelf::unload(Slot& slot, Lock& lock) {
  std::unique_ptr<ResidentModel> model = std::move(slot.model);
  slot.leaving = false;
  lock.unlock();
  log_info("unloading {}, to make room", printable(slot.source.card.names.front()));
  model.reset();
  lock.lock();
}

// Only this thread changes a card.
void ModelShelf::load(Slot& slot, Lock& lock) {
  ModelCard& card = slot.source.card;
  const ModelRegistry::Observer tell = observer;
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
  if (model && model->generator() != nullptr) card.contexts = card_of(*model->generator()).contexts;
  slot.model = std::move(model);
  slot.failure = std::move(failure);
  slot.failed_at = steady_seconds();
}

void ModelShelf::answer(Slot& slot, Lock& lock) {
  std::erase(wanted, &slot);
  slot.last_use = ++uses;
  std::vector<ModelRegistry::Waiter> waiters = std::exchange(slot.waiting, {});
  ModelLease shared = slot.model ? lease(slot) : nullptr;
  lock.unlock();
  for (const ModelRegistry::Waiter& waiter : waiters) waiter.on_arrival(shared, slot.failure);
  waiters.clear();
  shared.reset();
  lock.lock();
}

}  // namespace tandem
