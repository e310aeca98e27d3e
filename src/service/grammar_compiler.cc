#include "service/grammar_compiler.h"

#include <algorithm>

#include "base/background_thread.h"

namespace tandem {

GrammarCompiler::Result GrammarCompiler::compile_quickly(const GrammarSource& source) {
  constexpr int kMostLooks = 32;
  return compile(source, [looks = 0]() mutable { return ++looks > kMostLooks; });
}

void GrammarCompiler::compile_later(GrammarSource source, std::function<bool()> is_abandoned,
                                    std::function<void(std::shared_future<Result>)> done) {
  constexpr std::size_t kThreads = 2;
  const std::scoped_lock lock(mutex_);
  while (threads_.size() < kThreads)
    threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
  jobs_.emplace_back([this, source = std::move(source), is_abandoned = std::move(is_abandoned),
                      done = std::move(done)](const std::stop_token& stop) {
    const std::function<bool()> should_stop = [&] {
      return stop.stop_requested() || is_abandoned();
    };
    if (should_stop()) return;
    std::packaged_task<Result()> task([&] { return compile(source, should_stop); });
    task();
    if (!should_stop()) done(task.get_future().share());
  });
  queued_.notify_one();
}

void GrammarCompiler::work(const std::stop_token& stop) {
  become_background_thread("tandem-schema");
  yield_to_steps();
  while (true) {
    std::unique_lock lock(mutex_);
    if (!queued_.wait(lock, stop, [&] { return !jobs_.empty(); })) return;
    const Job job = std::move(jobs_.front());
    jobs_.pop_front();
    lock.unlock();
    job(stop);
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
