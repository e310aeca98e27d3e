#pragma once

#include <memory>

#include "text/reply/call_format.h"

namespace tandem {

// Makes a format whose parser reads what `syntax` writes, with any blanks between its words and any
// id for a number in it. It also reads the calls of `relative` that have JSON arguments, since
// models fall back on what they have seen most. Null if nothing would tell a call from prose.
std::shared_ptr<const CallFormat> derive_format(const CallSyntax& syntax,
                                                const std::optional<ParameterTags>& tags,
                                                bool one_call_a_turn, const CallFormat& relative);

}  // namespace tandem
