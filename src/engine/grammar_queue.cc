#include "engine/grammar_queue.h"

#include <algorithm>

#include "base/background_thread.h"
#include "base/error.h"

namespace tandem {
namespace {

constexpr int kGrammarThreads = 3;  // of which one is kept from slow grammars

}  // namespace

GrammarQueue::~GrammarQueue() {
  threads_.clear();
  for (const auto& request : waiting_) request->abort("the server is shutting down");
}

void GrammarQueue::add(std::shared_ptr<RequestState> request) {
  const std::scoped_lock lock(mutex_);
  while (std::ssize(threads_) < kGrammarThreads) {
    threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
  }
  waiting_.push_back(std::move(request));
  changed_.notify_one();
}

bool GrammarQueue::is_slow(const RequestState& request) const {
  constexpr std::size_t kMostQuickBytes = 64 << 10;
  return !request.ended() && request.rules().grammar.size() > kMostQuickBytes &&
         !grammars_.has_compiled(request.rules());
}

std::deque<std::shared_ptr<RequestState>>::iterator GrammarQueue::next_request() {
  return std::ranges::find_if(waiting_, [&](const auto& request) {
    if (slow_taken_ + 1 == kGrammarThreads && is_slow(*request)) return false;
    // It would only wait for the thread that has its grammar, and block this one.
    return std::ranges::none_of(taken_, [&](const auto& other) {
      return other->rules().grammar == request->rules().grammar;
    });
  });
}

void GrammarQueue::work(const std::stop_token& stop) {
  become_background_thread("tandem-grammar");
  yield_to_steps();
  while (true) {
    std::unique_lock lock(mutex_);
    auto next = waiting_.end();
    changed_.wait(lock, stop, [&] { return (next = next_request()) != waiting_.end(); });
    if (stop.stop_requested()) return;
    const std::shared_ptr<RequestState> request = taken_.emplace_back(std::move(*next));
    waiting_.erase(next);
    const int slow = is_slow(*request) && slow_taken_ + 1 < kGrammarThreads ? 1 : 0;
    slow_taken_ += slow;
    lock.unlock();
    prepare(request);
    lock.lock();
    slow_taken_ -= slow;
    std::erase(taken_, request);
    lock.unlock();
    changed_.notify_all();
  }
}

void GrammarQueue::prepare(const std::shared_ptr<RequestState>& request) {
  if (request->ended()) return;
  try {
    request->constrain(grammars_, &workers_);
    ready_(request);
  } catch (const Error& error) {
    request->abort(error.what());
  }
}

}  // namespace tandem
