#include "engine/grammar_queue.h"

#include <algorithm>

#include "base/background_thread.h"
#include "base/error.h"

namespace tandem {

GrammarQueue::~GrammarQueue() {
  threads_.clear();
  for (const auto& request : waiting_) request->abort("the server is shutting down");
}

void GrammarQueue::add(std::shared_ptr<RequestState> request) {
  constexpr std::size_t kThreads = 3;  // so that a slow grammar holds up no cached one
  const std::scoped_lock lock(mutex_);
  while (threads_.size() < kThreads) {
    threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
  }
  waiting_.push_back(std::move(request));
  changed_.notify_one();
}

std::deque<std::shared_ptr<RequestState>>::iterator GrammarQueue::next_request() {
  return std::ranges::find_if(waiting_, [&](const auto& request) {
    return std::ranges::none_of(taken_, [&](const auto& other) {
      return other->rules().grammars == request->rules().grammars;
    });
  });
}

void GrammarQueue::work(const std::stop_token& stop) {
  become_background_thread("tandem-grammar");
  while (true) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, stop, [&] { return next_request() != waiting_.end(); });
    if (stop.stop_requested()) return;
    const auto next = next_request();
    const std::shared_ptr<RequestState> request = taken_.emplace_back(std::move(*next));
    waiting_.erase(next);
    lock.unlock();
    prepare(request);
    lock.lock();
    std::erase(taken_, request);
    lock.unlock();
    changed_.notify_all();
  }
}

void GrammarQueue::prepare(const std::shared_ptr<RequestState>& request) {
  if (request->ended()) return;
  try {
    request->constrain(grammars_);
    ready_(request);
  } catch (const Error& error) {
    request->abort(error.what());
  }
}

}  // namespace tandem
