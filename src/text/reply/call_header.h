#pragma once

// A call's header reaches from its first marker to where its arguments begin.

#include <optional>
#include <string>

#include "text/reply/scanning.h"
#include "text/reply/tool_set.h"

namespace tandem::reply {

struct CallHeader {
  enum Arguments {
    kGiven,       // they came before the name, or not at all
    kJson,        // an object follows
    kJsonMember,  // likewise, and then the rest of the object that has the name
    kXml,
    kDelimited,
  };

  std::string name;
  Arguments arguments = kGiven;
  std::string given = "{}";
  bool is_fenced = false;  // a code block has been opened around the call
};

struct CallNaming {
  // Without a marker, only the name of one of these tells a call from an answer in JSON.
  const ToolSet* required_among = nullptr;
  bool needs_arguments = false;
  // Arguments without a name are a call of the only one of these that they fit.
  const ToolSet* nameless_among = nullptr;
};

// Reads {"name": ..., "arguments": ...}, perhaps in a code block or as a Python literal.
std::optional<CallHeader> read_call_object(Cursor& text, CallNaming naming = {});

// For a `name` that has been read, if a JSON object follows it.
std::optional<CallHeader> header_before_json(std::optional<std::string_view> name, Cursor& text);

}  // namespace tandem::reply
