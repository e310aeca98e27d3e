#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <thread>
#include <vector>

#include "grammar/constraint.h"

namespace tandem {

// How long a step waits for masks, in seconds, before it goes on without their requests.
struct MaskPatience {
  double beside_others = 0.002;
  double alone = 0.05;
  double for_slow = 0;  // beside others, if its last mask took long
};

// A step's wait for masks.
struct MaskWait {
  double start = 0;    // by steady_seconds()
  bool alone = false;  // its request is the engine's only one
};

class MaskTask;

// Threads on which constraints take their tokens and work out their next masks, beside the forward
// pass. One is always free, so that no mask waits for a slow one.
class MaskWorkers {
 public:
  explicit MaskWorkers(MaskPatience patience = {}) : patience_(patience) {}
  ~MaskWorkers();

  // Starts on the first mask. The result must not be used once this object is gone.
  std::shared_ptr<MaskTask> adopt(std::unique_ptr<Constraint> constraint);

 private:
  friend class MaskTask;

  void queue(std::shared_ptr<MaskTask> task);
  void add_thread();
  void work();

  MaskPatience patience_;
  std::mutex mutex_;
  std::condition_variable queued_;
  // The first go first, since drafts wait for them.
  std::vector<std::shared_ptr<MaskTask>> to_advance_;
  std::vector<std::shared_ptr<MaskTask>> to_mask_;
  int free_threads_ = 0;
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

// A Constraint that is run by MaskWorkers. One thread at a time may call it.
class MaskTask : public std::enable_shared_from_this<MaskTask> {
 public:
  // Without workers, the caller does the work.
  MaskTask(std::unique_ptr<Constraint> constraint, MaskWorkers* workers);

  // Once there is a mask, for a token that it allows.
  void advance(TokenId token, bool wants_jump_forward);
  // Empty if that takes too long.
  std::span<const TokenId> jump_forward(const MaskWait& wait);
  bool has_mask(const MaskWait& wait) { return reaches(Stage::kMasked, wait); }
  bool has_mask_within(double seconds) { return reaches(Stage::kMasked, seconds); }
  // Once there is one. Nothing if no token can follow.
  std::optional<TokenMask> mask() const { return mask_; }
  void abandon() { constraint_->interrupt(); }

 private:
  friend class MaskWorkers;
  enum class Stage { kQueued, kAdvanced, kMasked };

  void run_next_stage();
  bool reaches(Stage stage, const MaskWait& wait);
  bool reaches(Stage stage, double seconds);

  std::unique_ptr<Constraint> constraint_;
  MaskWorkers* workers_;
  TokenId token_ = 0;
  bool wants_jump_forward_ = false;
  std::span<const TokenId> jump_forward_;
  std::optional<TokenMask> mask_;
  double work_seconds_ = 0;  // for this token

  std::mutex mutex_;
  std::condition_variable progressed_;
  Stage stage_ = Stage::kAdvanced;
  bool was_slow_ = false;  // for the last token
};

}  // namespace tandem
