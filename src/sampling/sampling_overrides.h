#pragma once

#include <fmt/core.h>

#include <optional>
#include <string>

#include "sampling/options.h"

namespace tandem {

// In place of what a checkpoint recommends. A request's own values still win.
struct SamplingOverrides {
  std::optional<float> temperature;
  std::optional<int> top_k;
  std::optional<float> top_p;
  std::optional<float> min_p;
  std::optional<float> repetition_penalty;
  std::optional<float> presence_penalty;

  void apply_to(SamplingOptions& sampling) const {
    for_each([&](const char* /*name*/, auto value, auto member) { sampling.*member = value; });
  }
  // Such as "-temp0.6-topk20", or nothing.
  std::string describe() const {
    std::string text;
    for_each([&](const char* name, auto value, auto /*member*/) {
      text += fmt::format("-{}{}", name, value);
    });
    return text;
  }

 private:
  template <typename Visit>
  void for_each(const Visit& visit) const {
    if (temperature) visit("temp", *temperature, &SamplingOptions::temperature);
    if (top_k) visit("topk", *top_k, &SamplingOptions::top_k);
    if (top_p) visit("topp", *top_p, &SamplingOptions::top_p);
    if (min_p) visit("minp", *min_p, &SamplingOptions::min_p);
    if (repetition_penalty) visit("rep", *repetition_penalty, &SamplingOptions::repetition_penalty);
    if (presence_penalty) visit("pres", *presence_penalty, &SamplingOptions::presence_penalty);
  }
};

}  // namespace tandem
