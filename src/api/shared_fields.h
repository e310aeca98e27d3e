#pragma once

// Reading that the requests of several wire formats have in common.

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "api/json_reader.h"
#include "service/infill.h"
#include "service/served_model.h"

namespace tandem {

// Dividing by less could overflow, and would pick the same token.
inline constexpr float kColdestTemperature = 1e-5F;

struct NamedModel {
  std::string name;  // for the reply
  int adapter = 0;
};

// Refuses a name that is neither the model's nor one of its adapters'.
NamedModel read_model_name(const JsonField& field, const ServedModel& model);
// Takes such a name for the model's own.
NamedModel read_any_model_name(const JsonField& field, const ServedModel& model);

// `temperature`, `top_p`, the penalties and the like.
void read_sampling(const JsonField& body, int vocab_size, SamplingOptions& sampling);
// The model's default request with those, and with a `seed` for which -1 means a random one.
Request read_sampled_request(const JsonField& object, const ServedModel& model, int adapter);

// Refuses `suffix` if the model cannot fill in the middle.
Infill require_infill(const JsonField& suffix, const Tokenizer& tokenizer);

// A string, or an array of them.
std::vector<std::string> read_stop_strings(const JsonField& field, const ApiLimits& limits);
// Request::adapter for `adapter_id`, if that is given.
std::optional<int> read_adapter_id(const JsonField& field, const ServedModel& model);

[[noreturn]] void refuse_unsupported(const JsonField& field,
                                     std::string_view remedy = "Leave it out");
// Refuses the first of these fields that is active.
void refuse_if_active(const JsonField& object, std::initializer_list<std::string_view> names);
// For fields where even zero or an empty value asks for something.
void refuse_if_present(const JsonField& object, std::initializer_list<std::string_view> names);

}  // namespace tandem
