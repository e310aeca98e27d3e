#include "engine/grammar_queue.h"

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
  added_.notify_one();
}

void GrammarQueue::work(const std::stop_token& stop) {
  become_background_thread("tandem-grammar");
  while (true) {
    std::unique_lock lock(mutex_);
    added_.wait(lock, stop, [&] { return !waiting_.empty(); });
    if (stop.stop_requested()) return;
    const std::shared_ptr<Job> job = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();
    if (job->ended()) continue;
    try {
      job->constrain(grammars_);
      ready_(job);
    } catch (const Error& error) {
      job->abort(error.what());
    }
  }
}

}  // namespace tandem
