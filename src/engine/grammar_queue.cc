#include "engine/grammar_queue.h"

#include <algorithm>

#include "base/background_thread.h"
#include "base/error.h"

namespace tandem {

GrammarQueue::~GrammarQueue() {
  threads_.clear();
  for (const auto& job : waiting_) job->abort("the server is shutting down");
}

void GrammarQueue::add(std::shared_ptr<Job> job) {
  constexpr std::size_t kThreads = 3;  // so that a slow grammar holds up no cached one
  const std::scoped_lock lock(mutex_);
  while (threads_.size() < kThreads) {
    threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
  }
  waiting_.push_back(std::move(job));
  changed_.notify_one();
}

std::deque<std::shared_ptr<Job>>::iterator GrammarQueue::next_job() {
  return std::ranges::find_if(waiting_, [&](const auto& job) {
    return std::ranges::none_of(taken_, [&](const auto& other) {
      return other->rules().grammars == job->rules().grammars;
    });
  });
}

void GrammarQueue::work(const std::stop_token& stop) {
  become_background_thread("tandem-grammar");
  while (true) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, stop, [&] { return next_job() != waiting_.end(); });
    if (stop.stop_requested()) return;
    const auto next = next_job();
    const std::shared_ptr<Job> job = taken_.emplace_back(std::move(*next));
    waiting_.erase(next);
    lock.unlock();
    prepare(job);
    lock.lock();
    std::erase(taken_, job);
    lock.unlock();
    changed_.notify_all();
  }
}

void GrammarQueue::prepare(const std::shared_ptr<Job>& job) {
  if (job->ended()) return;
  try {
    job->constrain(grammars_);
    ready_(job);
  } catch (const Error& error) {
    job->abort(error.what());
  }
}

}  // namespace tandem
