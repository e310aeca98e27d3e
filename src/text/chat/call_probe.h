#pragma once

// Finds out how a template's model writes tool calls, by letting the template write some.

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/json.h"
#include "text/reply/call_format.h"

namespace tandem::chat {

// Gives the text of these messages with these tools, or nothing if the template refuses them.
using RenderProbe =
    std::function<std::optional<std::string>(const Json& messages, const Json& tools)>;

struct FoundFormat {
  enum Source {
    kKnown,    // it has a file in formats/
    kDerived,  // from what the template wrote
    kOurs,     // the template has no tools, so Tandem teaches the model Hermes' format
    kUnknown,  // the template has tools in a format that cannot be read, and Hermes' stands in
  };

  Source source = kOurs;
  std::shared_ptr<const CallFormat> format;
};

// A format is only taken if its parser gets back the calls that the template wrote. `stops` are the
// spellings of the tokens that end a reply.
FoundFormat find_call_format(std::string_view template_source, const RenderProbe& render,
                             std::span<const std::string> stops);

}  // namespace tandem::chat
