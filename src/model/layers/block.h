#pragma once

// A decoder layer is a Mixer, in which rows meet, and then a FeedForward, in which they do not.

#include <string>

#include "model/spec.h"
#include "model/step_context.h"
#include "model/weight_loader.h"
#include "model/workspace.h"

namespace tandem {

// What a block is built from.
struct BlockKit {
  WeightLoader weights;
  Workspace& space;
  const ModelSpec& model;

  BlockKit module(const std::string& name) const { return {weights.module(name), space, model}; }
  BlockKit at(Precision precision) const { return {weights.at(precision), space, model}; }
  RmsNorm norm(const std::string& name, int size) const {
    return weights.norm(name, size, model.norm_epsilon, model.norm_offset);
  }
  Operand operand(const std::string& use, int columns) const {
    return space.operand(use, columns, weights.precision());
  }
  // Room for a BlockInput.
  Operand input() const { return operand("input", model.hidden_size); }
};

// The hidden states under a norm, which a block takes at each precision that it needs.
struct BlockInput {
  Cpu& cpu;
  const Tensor& hidden;
  const RmsNorm& norm;

  Operand into(const Operand& room) const {
    const Operand x = room.first_rows(hidden.rows);
    normalize(cpu, hidden, norm, x);
    return x;
  }
};

// It runs in two halves, because a row that nobody reads needs only the first half of the last
// layer.
class Mixer {
 public:
  virtual ~Mixer() = default;

  // Returns all that add_to needs to know of each row.
  virtual Tensor update_cache(const BlockInput& input, StepContext& step) const = 0;
  virtual void add_to(const Tensor& hidden, const Tensor& carried, StepContext& step) const = 0;
};

class FeedForward {
 public:
  virtual ~FeedForward() = default;

  virtual void add_to(const Tensor& hidden, const BlockInput& input, StepContext& step) const = 0;
};

}  // namespace tandem
