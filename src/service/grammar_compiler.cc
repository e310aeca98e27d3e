#include "service/grammar_compiler.h"

#include <algorithm>
#include <limits>

#include "base/background_thread.h"

namespace tandem {

GrammarCompiler::Result GrammarCompiler::compile_quickly(const GrammarSource& source) {
  constexpr int kMostLooks = 32;
  return compile(source, [looks = 0]() mutable { return ++looks > kMostLooks; });
}

void GrammarCompiler::compile_later(GrammarSource source, std::function<bool()> is_abandoned,
                                    std::function<void(std::shared_future<Result>)> done) {
  constexpr int kShortLooks = 256;  // about 0.1 s
  const std::scoped_lock lock(mutex_);
  while (threads_.size() < 2) {
    threads_.emplace_back([this, is_first = threads_.empty()](const std::stop_token& stop) {
      work(stop, is_first ? new_jobs_ : long_jobs_,
           is_first ? kShortLooks : std::numeric_limits<int>::max());
    });
  }
  new_jobs_.push_back({std::move(source), std::move(is_abandoned), std::move(done)});
  queued_.notify_all();
}

void GrammarCompiler::work(const std::stop_token& stop, std::deque<Job>& jobs, int most_looks) {
  become_background_thread("tandem-schema");
  yield_to_steps();
  while (true) {
    std::unique_lock lock(mutex_);
    if (!queued_.wait(lock, stop, [&] { return !jobs.empty(); })) return;
    Job job = std::move(jobs.front());
    jobs.pop_front();
    lock.unlock();
    const auto is_unwanted = [&] { return stop.stop_requested() || job.is_abandoned(); };
    if (is_unwanted()) continue;
    int looks = 0;
    std::packaged_task<Result()> task(
        [&] { return compile(job.source, [&] { return ++looks > most_looks || is_unwanted(); }); });
    task();
    if (looks > most_looks) {
      lock.lock();
      long_jobs_.push_back(std::move(job));
      queued_.notify_all();
    } else if (!is_unwanted()) {
      job.done(task.get_future().share());
    }
  }
}

GrammarCompiler::Result GrammarCompiler::compile(const GrammarSource& source,
                                                 const std::function<bool()>& should_stop) {
  constexpr std::size_t kMostEntries = 256;
  constexpr std::size_t kMostBytes = 128 << 20;
  constexpr std::size_t kBytesPerSourceByte = 16;  // as parsed JSON
  std::string key = source.key();
  std::unique_lock lock(mutex_);
  if (const auto known = std::ranges::find(entries_, key, &Entry::key); known != entries_.end()) {
    entries_.splice(entries_.begin(), entries_, known);
    return known->grammar;
  }
  lock.unlock();
  std::optional<CompiledGrammar> compiled = compile_grammar(source, should_stop);
  if (!compiled) return nullptr;
  auto result = std::make_shared<const CompiledGrammar>(std::move(*compiled));
  lock.lock();
  entries_.push_front({std::move(key), result});
  std::size_t bytes = 0;
  std::size_t count = 0;
  std::erase_if(entries_, [&](const Entry& entry) {
    bytes += kBytesPerSourceByte * entry.key.size() + entry.grammar->ebnf.size() +
             entry.grammar->checks.bytes();
    return bytes > kMostBytes || ++count > kMostEntries;
  });
  return result;
}

}  // namespace tandem
