#include "service/history/outline.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "service/history/tool_text.h"

namespace tandem::history {
namespace {

constexpr std::string_view kOutlineMark = "OutlineMark";

ToolCall outline_of(const ToolCall& call, const std::string& mark) {
  if (!is_json_object(call.arguments)) return {call.id, call.name, mark};
  // Without arguments, only the name shows that a call is there.
  if (call.arguments.find('"') == std::string::npos) return {call.id, call.name + mark, "{}"};
  return {call.id, call.name, fmt::format(R"({{"text": "{}"}})", mark)};
}

}  // namespace

Outline::Outline(const Turns& turns) {
  int rank = 0;
  for (const Turn& turn : turns) {
    Turn& outlined = turns_.emplace_back(Turn{
        {.role = turn.role, .call_id = turn.call_id, .template_fields = turn.template_fields}});
    // Templates drop earlier reasoning on purpose, so it gets no mark.
    if (turn.reasoning) outlined.reasoning = turn.reasoning->empty() ? "" : "Hm.";
    // Results may be sorted by their calls, or stand between them.
    if (!turn.is_result()) ++rank;
    if (turn.has_text()) {
      outlined.text = add_mark(turn.is_instruction() && &turn == turns.data() ? kAnywhere : rank);
    } else if (turn.text) {
      outlined.text = turn.text->substr(0, 1);
    }
    if (!turn.is_result()) ++rank;
    for (const ToolCall& call : turn.calls)
      outlined.calls.push_back(outline_of(call, add_mark(rank)));
  }
}

std::string Outline::add_mark(int rank) {
  ranks_.push_back(rank);
  return fmt::format("{}{}.", kOutlineMark, ranks_.size() - 1);
}

std::size_t Outline::count_lost(std::string_view prompt) const {
  std::vector<std::size_t> places(ranks_.size(), prompt.npos);
  for (std::size_t at = prompt.find(kOutlineMark); at != prompt.npos;
       at = prompt.find(kOutlineMark, at + 1)) {
    const std::string_view digits = prompt.substr(at + kOutlineMark.size());
    std::size_t mark = places.size();
    std::from_chars(digits.begin(), digits.end(), mark);
    if (mark < places.size()) places[mark] = std::min(places[mark], at);
  }
  std::size_t lost = 0;
  std::size_t floor = 0;  // where the earlier ranks end
  std::size_t last = 0;
  for (std::size_t mark = 0; mark < places.size(); ++mark) {
    if (mark > 0 && ranks_[mark] != ranks_[mark - 1]) floor = last;
    if (places[mark] == prompt.npos || places[mark] < floor) {
      ++lost;
    } else if (ranks_[mark] != kAnywhere) {
      last = std::max(last, places[mark]);
    }
  }
  return lost;
}

}  // namespace tandem::history
