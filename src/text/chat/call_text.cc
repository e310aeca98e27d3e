#include "text/chat/call_text.h"

#include <fmt/core.h>

#include <charconv>
#include <span>

namespace tandem::chat {
namespace {

// With a text's index and '_'. Only the template's own bytes count, so no request can forge it.
constexpr std::string_view kTextMark = "TEXT_BEFORE_CALLS_";

jinja::Value with_marked_first_name(const jinja::List& calls, std::size_t index) {
  jinja::Dict call = *calls.items.front().dict();
  jinja::Dict function = *call.find("function")->dict();
  jinja::Text name(fmt::format("{}{}_", kTextMark, index));
  name.append(function.find("name")->string());
  function.set("name", std::move(name));
  call.set("function", std::move(function));
  jinja::List marked = calls;
  marked.items.front() = std::move(call);
  return marked;
}

void append_preamble(const jinja::Text& text, const CallFormat& format, jinja::Text& prompt) {
  if (text.empty()) return;
  if (format.channels) prompt.append(format.channels->preamble_header);
  prompt.append(text);
  if (format.channels) prompt.append(format.channels->between_messages());
  if (format.has_unmarked_calls) prompt.append("\n");
}

}  // namespace

TextBeforeCalls::TextBeforeCalls(Turns& turns, std::size_t count, const Dialect& dialect) {
  for (jinja::Dict& turn : std::span(turns).first(count)) {
    const jinja::Value* calls = turn.find("tool_calls");
    const jinja::Value* content = turn.find("content");
    if (calls == nullptr || content == nullptr || content->text() == nullptr) continue;
    texts_.push_back(*content->text());
    jinja::Dict silent;
    for (const auto& [key, value] : turn.entries()) {
      if (key.string().str() != "content") silent.set(key, value);
    }
    silent.set("tool_calls", with_marked_first_name(*calls->list(), texts_.size() - 1));
    set_no_content(silent, dialect.no_content);
    turn = std::move(silent);
  }
}

jinja::Text TextBeforeCalls::insert_into(const jinja::Text& prompt,
                                         const CallFormat& format) const {
  const std::string_view bytes = prompt.str();
  const CallSyntax& syntax = format.syntax;
  const std::string leads[] = {syntax.before_calls + syntax.before_name, syntax.before_name};
  std::vector<bool> is_inserted(texts_.size());
  jinja::Text whole;
  std::size_t copied = 0;
  for (std::size_t at = prompt.find(kTextMark); at != jinja::Text::kNotFound;
       at = prompt.find(kTextMark, at + 1)) {
    const std::size_t end = bytes.find('_', at + kTextMark.size());
    if (prompt.origin(at) != jinja::Origin::kTemplate || end == bytes.npos) continue;
    std::size_t index = texts_.size();
    std::from_chars(&bytes[at + kTextMark.size()], &bytes[end], index);
    if (index >= texts_.size()) continue;
    for (const std::string& lead : leads) {
      if (is_inserted[index] || !bytes.substr(copied, at - copied).ends_with(lead)) continue;
      whole.append(prompt, copied, at - lead.size());
      append_preamble(texts_[index], format, whole);
      copied = at - lead.size();
      is_inserted[index] = true;
    }
    whole.append(prompt, copied, at);
    copied = end + 1;
  }
  whole.append(prompt, copied, prompt.size());
  return whole;
}

}  // namespace tandem::chat
