#pragma once

#include "assembly/blueprint.h"
#include "cluster/ring/ring.h"
#include "cluster/ring/step_message.h"
#include "draft/draft_layer.h"
#include "model/head_share.h"

namespace tandem {

// What a rank of the first stage holds to help rank 0, besides its layers.
struct Assistance {
  std::unique_ptr<DraftLayer> drafter;  // for its pass over prompts
  std::unique_ptr<HeadShare> head;

  static Assistance load(const Ring& ring, const Blueprint& blueprint, const ModelOptions& options,
                         const ModelPart& part, Host& host, Backend& backend);
};

// One rank's part in the ring: it runs its layers over the rows that come, and passes them on.
class Worker {
 public:
  // `layers` are in this process.
  Worker(const Ring& ring, Backend& backend, const ModelSpec& spec, const ModelOptions& options,
         LayerRange range, Trunk& layers, Assistance assistance = {});

  // Until rank 0 dismisses it.
  void run();
  // Returns false if that was the last message.
  bool take(const Bytes& message);

  std::uint64_t layer_rows() const { return layer_rows_; }
  std::uint64_t drafter_rows() const { return drafter_rows_; }

 private:
  void run_layers(StepHeader header, ByteReader& in);
  void fill_drafter(const StepHeader& header, ByteReader& in);
  void run_head(const StepHeader& header, ByteReader& in);

  const Ring& ring_;
  Backend& backend_;
  HiddenStateRequest wanted_states_;
  LayerRange range_;
  Trunk& layers_;
  Assistance assistance_;
  int hidden_size_;

  Tensor hidden_;
  Tensor entering_;
  Step step_;
  Bytes outgoing_;
  std::uint64_t layer_rows_ = 0;
  std::uint64_t drafter_rows_ = 0;
};

}  // namespace tandem
