#pragma once

// Reading that OpenAI's and TGI's requests have in common.

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "api/json_reader.h"
#include "service/served_model.h"

namespace tandem {

// Dividing by less could overflow, and would pick the same token.
inline constexpr float kColdestTemperature = 1e-5F;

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
