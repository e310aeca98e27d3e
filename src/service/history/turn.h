#pragma once

#include <string_view>
#include <vector>

#include "service/conversation.h"
#include "text/reply/reasoning.h"

namespace tandem::history {

// A message that is being repaired. It knows which parts of its text are markup that Tandem wrote,
// since only those may become control tokens.
struct Turn : Message {
  struct Span {
    std::size_t begin;
    std::size_t end;
  };

  bool is_instruction() const { return role == Role::kSystem || role == Role::kDeveloper; }
  bool is_result() const { return role == Role::kTool || role == Role::kFunction; }
  bool has_text() const;  // other than blanks

  void add(std::string_view more);
  void add_markup(std::string_view more);
  // Adds `separator`, unless there is no text yet.
  void add_break(std::string_view separator);
  // Adds its text as a paragraph, its reasoning and its calls.
  void absorb(Turn next);
  // Moves an assistant's reasoning to the start of its text.
  void spell_out_reasoning(const ReasoningTags& tags);

  std::vector<Span> markup;
};

using Turns = std::vector<Turn>;

Turn empty_turn(Role role);

// In the form that ChatTemplate takes.
Json to_template_messages(const Turns& turns);

}  // namespace tandem::history
