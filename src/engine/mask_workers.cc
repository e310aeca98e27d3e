#include "engine/mask_workers.h"

#include <system_error>

#include "base/background_thread.h"
#include "base/check.h"
#include "base/clock.h"

namespace tandem {

MaskWorkers::~MaskWorkers() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  queued_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

std::shared_ptr<MaskTask> MaskWorkers::adopt(std::unique_ptr<Constraint> constraint) {
  constexpr std::size_t kUsualTasks = 1024;
  const std::scoped_lock lock(mutex_);
  // Not on the engine's thread, whose place on the processors a new one would inherit.
  if (threads_.empty()) add_thread();
  to_advance_.reserve(kUsualTasks);
  to_mask_.reserve(kUsualTasks);
  const auto task =
      std::make_shared<MaskTask>(std::move(constraint), threads_.empty() ? nullptr : this);
  if (threads_.empty()) return task;
  to_mask_.push_back(task);
  queued_.notify_one();
  return task;
}

void MaskWorkers::queue(std::shared_ptr<MaskTask> task) {
  {
    const std::scoped_lock lock(mutex_);
    to_advance_.push_back(std::move(task));
    // The thread that takes an earlier task wakes the next.
    if (to_advance_.size() + to_mask_.size() > 1) return;
  }
  queued_.notify_one();
}

void MaskWorkers::add_thread() {
  try {
    threads_.emplace_back([this] { work(); });
    ++free_threads_;
  } catch (const std::system_error&) {
    return;  // those that there are will get to it
  }
}

void MaskWorkers::work() {
  become_background_thread("tandem-mask");
  yield_to_steps();
  std::unique_lock lock(mutex_);
  while (true) {
    queued_.wait(lock, [&] { return stopping_ || !to_advance_.empty() || !to_mask_.empty(); });
    if (stopping_) return;
    const bool advances = !to_advance_.empty();
    auto& tasks = advances ? to_advance_ : to_mask_;
    std::shared_ptr<MaskTask> task = std::move(tasks.front());
    tasks.erase(tasks.begin());
    if (--free_threads_ == 0) add_thread();
    if (!to_advance_.empty() || !to_mask_.empty()) queued_.notify_one();
    lock.unlock();
    const bool is_wanted = task.use_count() > 1;
    if (is_wanted) task->run_next_stage();
    if (!is_wanted || !advances) task.reset();
    lock.lock();
    ++free_threads_;
    if (task) to_mask_.push_back(std::move(task));
  }
}

MaskTask::MaskTask(std::unique_ptr<Constraint> constraint, MaskWorkers* workers)
    : constraint_(std::move(constraint)), workers_(workers) {
  if (workers_ == nullptr) run_next_stage();
}

void MaskTask::advance(TokenId token, bool wants_jump_forward) {
  {
    const std::scoped_lock lock(mutex_);
    TANDEM_ASSERT(stage_ == Stage::kMasked);
    stage_ = Stage::kQueued;
  }
  token_ = token;
  wants_jump_forward_ = wants_jump_forward;
  if (workers_ != nullptr) return workers_->queue(shared_from_this());
  run_next_stage();
  run_next_stage();
}

void MaskTask::run_next_stage() {
  constexpr double kSlowSeconds = 0.001;
  const double start = thread_seconds();
  const bool advances = stage_ == Stage::kQueued;
  if (advances) {
    constraint_->accept(token_);
    jump_forward_ = wants_jump_forward_ ? constraint_->jump_forward() : std::span<const TokenId>();
  } else {
    mask_ = constraint_->allowed();
  }
  work_seconds_ = (advances ? 0 : work_seconds_) + thread_seconds() - start;
  {
    const std::scoped_lock lock(mutex_);
    stage_ = advances ? Stage::kAdvanced : Stage::kMasked;
    if (!advances) was_slow_ = work_seconds_ > kSlowSeconds;
  }
  progressed_.notify_one();
}

std::span<const TokenId> MaskTask::jump_forward(const MaskWait& wait) {
  return reaches(Stage::kAdvanced, wait) ? jump_forward_ : std::span<const TokenId>();
}

bool MaskTask::reaches(Stage stage, const MaskWait& wait) {
  if (workers_ == nullptr) return true;
  const MaskPatience& patience = workers_->patience_;
  std::unique_lock lock(mutex_);
  const double beside_others = was_slow_ ? patience.for_slow : patience.beside_others;
  lock.unlock();
  return reaches(stage,
                 wait.start + (wait.alone ? patience.alone : beside_others) - steady_seconds());
}

bool MaskTask::reaches(Stage stage, double seconds) {
  std::unique_lock lock(mutex_);
  if (seconds <= 0) return stage_ >= stage;
  return progressed_.wait_for(lock, std::chrono::duration<double>(seconds),
                              [&] { return stage_ >= stage; });
}

}  // namespace tandem
