#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "api/json_writer.h"
#include "api/openai/parameters.h"
#include "api/prompt_call.h"

namespace tandem::openai {

// A whole choice, or what one chunk adds to it.
struct ChoicePart {
  std::size_t index = 0;
  bool is_first = true;
  Reply reply;
};

// What differs between the responses of the chat and the completions route.
class ChoiceFormat {
 public:
  virtual ~ChoiceFormat() = default;

  virtual std::string_view id_prefix() const = 0;
  virtual std::string_view object_name(bool streamed) const = 0;
  // Whether a streamed choice starts with a chunk that has no text.
  virtual bool has_opening_chunk() const = 0;
  // Writes the choice's members, other than its index and its finish reason.
  virtual void write(JsonWriter& json, const ChoicePart& part, bool streamed) const = 0;
};

// Runs the plan, and answers with one JSON object or a stream of chunks.
void respond(const PromptCall& call, GenerationPlan plan, const ResponseOptions& options,
             std::unique_ptr<ChoiceFormat> format);

}  // namespace tandem::openai
