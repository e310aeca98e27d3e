#pragma once

// What the front and the ranks tell each other, steps aside.

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "assembly/device_spread.h"
#include "checkpoint/hub.h"
#include "cluster/bytes.h"
#include "cluster/digests.h"

namespace tandem {

// The front's way to the hub. Each rank has a cache of its own, unless one is named.
struct HubAccess {
  std::string endpoint;
  std::string token;
  bool offline = false;
  std::optional<std::string> cache;
};

// What a job is to load. Each rank replaces the folders in `engine` with its own.
struct Setup {
  Origin model;
  std::vector<Origin> adapters;
  std::optional<Origin> drafter;
  HubAccess hub;
  EngineOptions engine;
  Digests digests;  // of files that the front, or an earlier job, has seen
  bool plan_only = false;
};

struct Submission {
  std::uint64_t id = 0;
  Request request;
};

// The front is done with a request, whether that has ended or not.
struct Closure {
  std::uint64_t id = 0;
};

// From the front to rank 0. The first is a Setup.
using Order = std::variant<Setup, Submission, Closure>;

// The answer to a Setup, once all ranks have loaded.
struct Outline {
  Spread spread;
  EngineLimits limits;
  std::string misfit;  // only in a plan: why there are no limits
  Digests digests;
  int most_stages = 0;  // into which the model can be cut
  RankFacts alone;      // only in a plan: rank 0, while the others are idle
};

// For a plan: a model that does not fit is no error.
Outline outline_plan(const Blueprint& blueprint, Spread spread);

struct Delivery {
  std::uint64_t id = 0;
  Event event;
};

struct Pulse {
  bool stuck = false;
};

// From rank 0 to the front.
using Notice = std::variant<Outline, Delivery, StepReport, Pulse>;

// From each rank to rank 0, and its answer.
struct Introduction {
  RankOffer offer;
  Digests digests;
};

struct Assignment {
  ModelPart part;
  ModelOptions model;
  bool on_gpu = false;
};

// Every field crosses, those that are added later too.
template <typename Message>
Bytes encode_message(const Message& message);
template <typename Message>
Message decode_message(std::span<const std::byte> bytes);

}  // namespace tandem
