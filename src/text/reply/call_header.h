#pragma once

// A call's header reaches from its first marker to where its arguments begin.

#include <optional>
#include <span>
#include <string>

#include "text/reply/call_format.h"
#include "text/reply/scanning.h"
#include "text/reply/tool_set.h"

namespace tandem::reply {

struct CallHeader {
  enum Arguments {
    kGiven,       // they came before the name, or not at all
    kJson,        // an object follows
    kJsonMember,  // likewise, and then the rest of the object that has the name
    kXml,
  };

  std::string name;
  Arguments arguments = kGiven;
  std::string given = "{}";
};

struct CallMarkers {
  std::span<const std::string_view> first;    // that start a call in prose
  std::span<const std::string_view> further;  // or behind another call
  std::span<const std::string_view> fillers;  // that mean nothing there

  static CallMarkers of(CallFormat format);
};

// Gives nothing if the text is no call after all.
std::optional<CallHeader> read_call_header(Cursor& text, CallFormat format, const ToolSet& tools);

}  // namespace tandem::reply
