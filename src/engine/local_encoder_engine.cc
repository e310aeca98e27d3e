#include "engine/local_encoder_engine.h"

#include <algorithm>

#include "base/background_thread.h"
#include "base/log.h"
#include "base/thread_pool.h"
#include "model/encoder/encoder.h"
#include "ops/stored_values.h"

namespace tandem {

LocalEncoderEngine::LocalEncoderEngine(Encoder& encoder, const ThreadPool& threads)
    : encoder_(encoder), threads_(threads) {
  texts_.reserve(encoder.limits().texts);
  owners_.reserve(encoder.limits().texts);
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

void LocalEncoderEngine::submit(EncoderRequest request) {
  TANDEM_ASSERT(!request.inputs.empty());
  std::vector<float> values(request.inputs.size() * encoder_.output_size());
  const std::scoped_lock lock(mutex_);
  arrivals_.push_back({std::move(request), {std::move(values)}});
  arrived_.notify_one();
}

void LocalEncoderEngine::run(const std::stop_token& stop) {
  threads_.adopt_caller();
  become_background_thread("tandem-encoder");
  while (take_arrivals(stop)) {
    waiting_.remove_if([](const Job& job) { return job.request.abandoned(); });
    fill_step();
    if (!texts_.empty()) run_step();
    end_jobs();
  }
}

bool LocalEncoderEngine::take_arrivals(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  arrived_.wait(lock, stop, [&] { return !arrivals_.empty() || !waiting_.empty(); });
  waiting_.splice(waiting_.end(), arrivals_);
  return !stop.stop_requested();
}

// A text that does not fit opens the next step, so short ones cannot starve it.
void LocalEncoderEngine::fill_step() {
  texts_.clear();
  owners_.clear();
  std::ptrdiff_t rows = 0;
  while (!waiting_.empty() && std::ssize(texts_) < encoder_.limits().texts) {
    Job& job = waiting_.front();
    const EncoderInput& text = job.request.inputs[job.taken];
    rows += std::ssize(text.tokens);
    if (!texts_.empty() && rows > encoder_.limits().rows) break;
    texts_.push_back(&text);
    owners_.push_back(&job);
    Jobs& next = ++job.taken < job.request.inputs.size() ? waiting_ : taken_;
    next.splice(next.end(), waiting_, waiting_.begin());
  }
}

// Nothing is kept between steps, so one that fails harms no later one.
void LocalEncoderEngine::run_step() {
  try {
    const HostTensor outputs = encoder_.encode(texts_);
    for (int row = 0; row < outputs.rows; ++row) {
      Job& job = *owners_[row];
      const std::ptrdiff_t index = texts_[row] - job.request.inputs.data();
      std::ranges::copy(outputs.row(row), job.result.values.begin() + index * outputs.columns);
      if (!all_finite(outputs.row(row)))
        job.result.failure = fmt::format("the model gives NaN or infinity for input {}", index);
    }
  } catch (const std::exception& error) {
    log_error("an encoder's step has failed: {}", error.what());
    for (Job* job : owners_) job->result.failure = error.what();
  }
}

void LocalEncoderEngine::end_jobs() {
  const auto end = [](Job& job) {
    job.request.on_end(std::move(job.result));
    return true;
  };
  taken_.remove_if(end);
  waiting_.remove_if([&](Job& job) { return !job.result.failure.empty() && end(job); });
}

}  // namespace tandem
