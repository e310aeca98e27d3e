#include "cluster/front/open_requests.h"

namespace tandem {

std::uint64_t OpenRequests::open(Request request, EventSink sink) {
  const auto added = std::make_shared<Open>(std::move(request), std::move(sink));
  std::unique_lock lock(mutex_);
  const std::uint64_t id = next_id_++;
  if (refusal_) {
    Event refused{.finish = FinishReason::kError, .error = *refusal_};
    lock.unlock();
    added->sink(std::move(refused));
    return id;
  }
  open_.emplace(id, added);
  if (send_ && !on_trial_) send_(Submission{id, added->request});
  return id;
}

void OpenRequests::close(std::uint64_t id) {
  decltype(open_)::node_type closed;
  const std::scoped_lock lock(mutex_);
  closed = open_.extract(id);
  if (closed && send_) send_(Closure{id});
  if (send_) end_trial_of(id);
}

void OpenRequests::deliver(Delivery delivery) {
  Event& event = delivery.event;
  Shared open;
  {
    const std::scoped_lock lock(mutex_);
    const auto found = open_.find(delivery.id);
    if (found == open_.end()) return;
    open = found->second;
    for (const ScoredToken& scored : event.tokens) open->request.generated.push_back(scored.token);
    open->request.prompt_logprobs.reset();
    open->failures = 0;
    open->suspect = false;
    end_trial_of(delivery.id);
    if (!open->cached_tokens) {
      open->cached_tokens = event.cached_tokens;
      open->queue_seconds = event.queue_seconds;
    }
    event.cached_tokens = *open->cached_tokens;
    event.queue_seconds = open->queue_seconds;
  }
  if (event.finish) close(delivery.id);
  open->sink(std::move(event));
}

void OpenRequests::attach(std::function<void(Order)> send) {
  const std::scoped_lock lock(mutex_);
  send_ = std::move(send);
  refusal_.reset();
  on_trial_.reset();
  for (const auto& [id, open] : open_) {
    if (open->suspect && (!on_trial_ || open->failures > open_.at(*on_trial_)->failures))
      on_trial_ = id;
  }
  for (const auto& [id, open] : open_) {
    if (!on_trial_ || on_trial_ == id) send_(Submission{id, open->request});
  }
}

void OpenRequests::end_trial_of(std::uint64_t id) {
  if (on_trial_ != id) return;
  on_trial_.reset();
  for (const auto& [other, open] : open_) {
    if (send_ && other != id) send_(Submission{other, open->request});
  }
}

void OpenRequests::detach() {
  const std::scoped_lock lock(mutex_);
  send_ = nullptr;
}

void OpenRequests::count_failure(int most, const std::string& error) {
  const auto convicts = [&](std::uint64_t id, Open& open) {
    if (on_trial_ && on_trial_ != id) return false;
    open.suspect = ++open.failures >= most;
    return on_trial_ == id || most == 0;
  };
  end_if(convicts, error);
}

void OpenRequests::refuse(const std::string& error) {
  {
    const std::scoped_lock lock(mutex_);
    refusal_ = error;
  }
  end_if([](std::uint64_t, Open&) { return true; }, error);
}

void OpenRequests::end_if(const std::function<bool(std::uint64_t, Open&)>& ends,
                          const std::string& error) {
  std::vector<Shared> ended;
  {
    const std::scoped_lock lock(mutex_);
    std::erase_if(open_, [&](const auto& each) {
      if (!ends(each.first, *each.second)) return false;
      ended.push_back(each.second);
      return true;
    });
  }
  for (const Shared& open : ended) open->sink({.finish = FinishReason::kError, .error = error});
}

}  // namespace tandem
