#pragma once

#include "cluster/ring/ring.h"
#include "cluster/ring/step_message.h"
#include "draft/draft_layer.h"

namespace tandem {

// One rank's part in the ring: it runs its layers over the rows that come, and passes them on.
class Worker {
 public:
  // `layers` are in this process. Only the first group's other members need a `drafter`.
  Worker(const Ring& ring, Backend& backend, const ModelSpec& spec, const ModelOptions& options,
         LayerRange range, Trunk& layers, DraftLayer* drafter = nullptr);

  // Until rank 0 dismisses it.
  void run();
  // Returns false if that was the last message.
  bool take(const Bytes& message);

  std::uint64_t layer_rows() const { return layer_rows_; }
  std::uint64_t drafter_rows() const { return drafter_rows_; }

 private:
  void run_layers(StepHeader header, ByteReader& in);
  void fill_drafter(const StepHeader& header, ByteReader& in);

  const Ring& ring_;
  Backend& backend_;
  HiddenStateRequest wanted_states_;
  LayerRange range_;
  Trunk& layers_;
  DraftLayer* drafter_;

  Tensor hidden_;
  Tensor entering_;
  Step step_;
  Bytes outgoing_;
  std::uint64_t layer_rows_ = 0;
  std::uint64_t drafter_rows_ = 0;
};

// Null unless this rank helps with a drafter's prompts.
std::unique_ptr<DraftLayer> load_drafter_share(const Ring& ring, const DraftTarget& target,
                                               const std::optional<DrafterSpec>& drafter);

}  // namespace tandem
