#include "text/chat/turns.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "text/jinja/from_json.h"
#include "text/jinja/strings.h"

namespace tandem::chat {
namespace {

using jinja::Dict;
using jinja::List;
using jinja::Origin;
using jinja::Text;
using jinja::Value;

// Templates build control tokens from these, as in '<|' + role + '|>'.
constexpr std::array<std::string_view, 7> kKnownRoles = {
    "system", "developer", "user", "assistant", "tool", "function", "ipython"};

const std::string& role_of(const Dict& message) { return message.find("role")->string().str(); }

bool is_instruction(const Dict& message) {
  return role_of(message) == "system" || role_of(message) == "developer";
}

// Gives every string in `value` a new origin.
Value attribute_to(Origin origin, const Value& value) {
  if (value.text() != nullptr) return Text(value.text()->str(), origin);
  if (value.list() != nullptr) {
    List list;
    for (const Value& item : value.list()->items) list.items.push_back(attribute_to(origin, item));
    return list;
  }
  if (value.dict() == nullptr) return value;
  Dict dict;
  for (const auto& [key, item] : value.dict()->entries()) {
    dict.set(attribute_to(origin, key), attribute_to(origin, item));
  }
  return dict;
}

// Arguments that are no JSON object, such as those of a call that was cut short, stay a string.
Value with_parsed_arguments(const Value& call) {
  if (call.dict() == nullptr) return call;
  Dict parsed = *call.dict();
  if (const Value* function = parsed.find("function")) {
    parsed.set("function", with_parsed_arguments(*function));
  }
  const Value* arguments = parsed.find("arguments");
  if (arguments != nullptr && arguments->text() != nullptr) {
    const std::string_view json = strip_spaces(arguments->text()->str(), jinja::Side::kBoth);
    const std::optional<Value> object = parse_json(json.empty() ? "{}" : json, Origin::kRequest);
    if (object && object->dict() != nullptr) parsed.set("arguments", *object);
  }
  return parsed;
}

Value with_description(const Value& tool) {
  if (tool.dict() == nullptr) return tool;
  Dict described = *tool.dict();
  if (const Value* function = described.find("function")) {
    described.set("function", with_description(*function));
  } else if (const Value* text = described.find("description");
             text == nullptr || !text->truthy()) {
    described.set("description", Text());
  }
  return described;
}

// Templates read reasoning under different names; transformers fills in the same ones.
Dict with_reasoning_aliases(const Dict& message) {
  for (const std::string_view name : {"reasoning_content", "thinking", "reasoning"}) {
    const Value* reasoning = message.find(name);
    if (reasoning == nullptr) continue;
    Dict aliased;
    aliased.set("thinking", *reasoning);
    for (const auto& [key, value] : message.entries()) aliased.set(key, value);
    aliased.set("reasoning_content", *reasoning);
    return aliased;
  }
  return message;
}

Text joined_pieces(const List& pieces) {
  Text text;
  for (const Value& piece : pieces.items) {
    const Value* markup = piece.dict() != nullptr ? piece.dict()->find("markup") : nullptr;
    markup != nullptr ? text.append(markup->string().str()) : text.append(piece.string());
  }
  return text;
}

Dict read_message(const Dict& given, const Dialect& dialect) {
  const std::string& role = role_of(given);
  // Templates test whether a key is there, so those that say nothing must go.
  Dict message;
  for (const auto& [key, value] : given.entries()) {
    const bool no_calls = key.string().str() == "tool_calls" && !value.truthy();
    if (!value.is<jinja::None>() && !no_calls) message.set(key, value);
  }

  const Value* calls = message.find("tool_calls");
  const bool calls_tools = calls != nullptr;
  if (calls_tools && calls->list() != nullptr && dialect.takes_argument_objects) {
    List parsed;
    for (const Value& call : calls->list()->items)
      parsed.items.push_back(with_parsed_arguments(call));
    message.set("tool_calls", std::move(parsed));
  }
  if (message.find("content") == nullptr)
    set_no_content(message, calls_tools ? dialect.no_content : Dialect::NoContent::kEmpty);

  if (role == "assistant") message = *attribute_to(Origin::kModel, message).dict();
  if (const List* pieces = message.find("content") ? message.find("content")->list() : nullptr)
    message.set("content", joined_pieces(*pieces));
  const bool known = std::ranges::find(kKnownRoles, role) != kKnownRoles.end();
  if (known) message.set("role", Text(role));
  return with_reasoning_aliases(message);
}

// Appends a paragraph.
void add_content(Text& text, const Value* content) {
  if (content == nullptr || !content->truthy()) return;
  if (!text.empty()) text.append("\n\n");
  text.append(content->string());
}

// The turns so far. The last one's content is kept apart while it grows, since a value cannot.
class PlacedTurns {
 public:
  bool empty() const { return turns_.empty(); }
  const Dict& last() const { return turns_.back(); }

  void push(Dict message) {
    close_last();
    turns_.push_back(std::move(message));
  }

  void add_to_last(const Value* content) {
    if (!growing_) add_content(growing_.emplace(), last().find("content"));
    add_content(*growing_, content);
  }

  Turns take() && {
    close_last();
    return std::move(turns_);
  }

 private:
  void close_last() {
    if (growing_) turns_.back().set("content", std::move(*growing_));
    growing_.reset();
  }

  Turns turns_;
  std::optional<Text> growing_;
};

// The role under which the template keeps this message of instructions, if any.
std::optional<std::string_view> accepted_role(const Dict& message, bool is_first,
                                              const Dialect& dialect) {
  const auto fits = [&](Placement placement) {
    return is_first ? placement.first : placement.later;
  };
  const bool is_developer = role_of(message) == "developer";
  if (is_developer && fits(dialect.developer)) return "developer";
  // Where a first system message goes is the template's business, as long as it shows.
  if (fits(dialect.system) || (is_first && !is_developer && dialect.shows_first_system))
    return "system";
  return std::nullopt;
}

// Puts instructions that the template would lose into a turn at the end of `placed`, or into
// `next`, which is null at the conversation's end. Returns whether `next` was merged away.
bool settle(const Value& instructions, PlacedTurns& placed, Dict* next, Folding folding) {
  const bool fewest_turns = folding == Folding::kFewestTurns;
  const bool after_instructions = !placed.empty() && is_instruction(placed.last());
  const bool after_user = !placed.empty() && role_of(placed.last()) == "user";
  const bool before_user = next != nullptr && role_of(*next) == "user";
  if (before_user && !after_instructions) {
    Text text = instructions.string();
    add_content(text, next->find("content"));
    next->set("content", std::move(text));
    if (!after_user || !fewest_turns) return false;
    placed.add_to_last(next->find("content"));
    return true;
  }
  if (placed.empty() || !(after_instructions || after_user || fewest_turns)) {
    Dict user;
    user.set("role", Text("user"));
    placed.push(std::move(user));
  }
  placed.add_to_last(&instructions);
  return false;
}

}  // namespace

void set_no_content(Dict& message, Dialect::NoContent form) {
  if (form == Dialect::NoContent::kNull) message.set("content", jinja::None{});
  if (form == Dialect::NoContent::kEmpty) message.set("content", Text());
}

Turns read_turns(const Json& messages, const Dialect& dialect) {
  const Value list = from_json(messages, Origin::kRequest);
  if (list.list() == nullptr || !list.truthy()) fail("messages must be a list that is not empty");
  Turns turns;
  for (const Value& message : list.list()->items) {
    const Value* role = message.dict() != nullptr ? message.dict()->find("role") : nullptr;
    if (role == nullptr || role->text() == nullptr) fail("messages[{}] has no role", turns.size());
    turns.push_back(read_message(*message.dict(), dialect));
  }
  return turns;
}

Value read_tools(const Json& tools, const Dialect& dialect) {
  Value given = from_json(tools, Origin::kRequest);
  if (!given.truthy()) return given;
  if (given.list() == nullptr) fail("tools must be a list");
  if (!dialect.needs_tool_descriptions) return given;
  List described;
  for (const Value& tool : given.list()->items) described.items.push_back(with_description(tool));
  return described;
}

Turns place_instructions(const Turns& turns, const Dialect& dialect, Folding folding) {
  PlacedTurns placed;
  Text waiting;
  for (const Dict& original : turns) {
    Dict message = original;
    if (is_instruction(message)) {
      const auto role = accepted_role(message, &original == turns.data(), dialect);
      if (!role) {
        add_content(waiting, message.find("content"));
        continue;
      }
      message.set("role", Text(*role));
    }
    if (!waiting.empty() && settle(std::exchange(waiting, {}), placed, &message, folding)) continue;
    placed.push(std::move(message));
  }
  if (!waiting.empty() || placed.empty()) settle(waiting, placed, nullptr, folding);
  return std::move(placed).take();
}

}  // namespace tandem::chat
