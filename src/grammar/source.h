#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "text/reply/call_format.h"

namespace tandem {

// In these, `param` names the client's field in errors.

struct AnswerFormat {
  enum Kind { kJsonSchema, kRegex, kGbnf, kChoice };

  Kind kind = kJsonSchema;
  std::shared_ptr<const Json> value;  // a schema, a string, or for a choice an array of strings
  std::string param;
};

struct CallableTool {
  std::string name;
  std::shared_ptr<const Json> parameters;  // a JSON schema
  bool strict = false;                     // else it is enforced as far as can be, and never fails
  std::string param;
};

struct AllowedCalls {
  std::vector<CallableTool> tools;
  const CallFormat* format = nullptr;
  bool parallel = true;       // several calls may follow each other
  bool allows_prose = false;  // before the calls, or in their place
  std::string param;
};

// What a client asks of an output behind its reasoning: to be one of these.
struct GrammarSource {
  std::optional<AnswerFormat> answer;
  std::optional<AllowedCalls> calls;
  const Channels* channels = nullptr;  // if an answer is a message with a header

  bool empty() const { return !answer && !calls; }
  // The same for sources that compile to the same.
  std::string key() const;
};

}  // namespace tandem
