#pragma once

// Tools, calls and results as text, for templates that do not write them.

#include <span>

#include "service/history/turn.h"
#include "text/reply/call_format.h"

namespace tandem::history {

// Whether templates can take these arguments apart. Empty ones stand for {}.
bool is_json_object(std::string_view arguments);

// Calls join their turn's text.
void spell_out_calls(const CallFormat& format, Turns& turns);

// Results in a row become one user's turn.
void spell_out_results(Turns& turns);
void add_result(const Turn& result, Turn& user);

// In the first system message, or in a new one.
void describe_tools(std::span<const Tool> tools, const CallFormat& format, Turns& turns);

}  // namespace tandem::history
