#include "service/history/repairs.h"

#include <algorithm>
#include <cstdint>
#include <deque>
#include <map>
#include <set>
#include <utility>

#include "service/history/tool_text.h"

namespace tandem::history {
namespace {

// Such as those of a call that was cut short. Completing them would show a call that was never
// made.
bool wrap_broken_arguments(History& history, const ChatHabits& /*habits*/) {
  bool changed = false;
  for (Turn& turn : history.turns) {
    for (ToolCall& call : turn.calls) {
      if (is_json_object(call.arguments)) continue;
      call.arguments = R"({"arguments": )" + to_json_string(call.arguments) + "}";
      changed = true;
    }
  }
  return changed;
}

// Nine letters and digits, as Mistral's templates demand. It depends on nothing but `id`, so that
// the prefix cache still knows the history a turn later.
std::string short_id(std::string_view id) {
  constexpr std::size_t kSize = 9;
  constexpr std::string_view kDigits =
      "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
  if (id.size() == kSize && id.find_first_not_of(kDigits) == id.npos) return std::string(id);
  std::uint64_t hash = 0xcbf29ce484222325;  // FNV-1a
  for (const unsigned char byte : id) hash = (hash ^ byte) * 0x100000001b3;
  std::string spelled;
  for (; spelled.size() < kSize; hash /= kDigits.size()) spelled += kDigits[hash % kDigits.size()];
  return spelled;
}

// A result without an id answers the first call before it that is still open.
bool respell_ids(History& history, const ChatHabits& /*habits*/) {
  bool changed = false;
  std::size_t count = 0;
  const auto respell = [&](std::string& id) {
    ++count;
    const std::string spelled = short_id(id.empty() ? "#" + std::to_string(count) : id);
    changed |= std::exchange(id, spelled) != spelled;
  };
  std::deque<std::string> open;
  std::set<std::string> answered;
  for (Turn& turn : history.turns) {
    if (turn.role == Role::kAssistant) {
      open.clear();
      answered.clear();
    }
    for (ToolCall& call : turn.calls) {
      respell(call.id);
      open.push_back(call.id);
    }
    if (turn.role != Role::kTool) continue;
    while (!open.empty() && answered.contains(open.front())) open.pop_front();
    if (turn.call_id.empty() && !open.empty()) {
      turn.call_id = open.front();
      changed = true;
    }
    respell(turn.call_id);
    answered.insert(turn.call_id);
  }
  return changed;
}

// Clients trim old turns, and some let the assistant greet first.
bool open_with_user(History& history, const ChatHabits& /*habits*/) {
  const auto first = std::ranges::find_if_not(history.turns, &Turn::is_instruction);
  // Qwen's templates look for a question, and results that were made the user's text are none.
  if (first != history.turns.end() && first->role == Role::kUser && first->markup.empty())
    return false;
  history.turns.insert(first, empty_turn(Role::kUser));
  return true;
}

// Drops empty turns of the assistant, and joins those of one speaker that are then next to each
// other. The last turn stays, since the reply may continue it.
bool join_neighbours(History& history, const ChatHabits& /*habits*/) {
  const std::size_t count = history.turns.size();
  Turns joined;
  for (Turn& turn : history.turns) {
    const bool is_empty =
        !turn.has_text() && turn.calls.empty() && turn.reasoning.value_or("").empty();
    if (turn.role == Role::kAssistant && is_empty && &turn != &history.turns.back()) continue;
    const bool speaks = turn.role == Role::kUser || turn.role == Role::kAssistant;
    if (speaks && !joined.empty() && joined.back().role == turn.role &&
        joined.back().calls.empty()) {
      joined.back().absorb(std::move(turn));
    } else {
      joined.push_back(std::move(turn));
    }
  }
  history.turns = std::move(joined);
  return history.turns.size() != count;
}

// A result whose call is not just before it, or that has the old role `function`, becomes the
// user's text.
bool adopt_stray_results(History& history, const ChatHabits& habits) {
  bool changed = false;
  std::multiset<std::string> open;
  for (Turn& turn : history.turns) {
    if (!turn.is_result()) {
      open.clear();
      for (const ToolCall& call : turn.calls) open.insert(call.id);
      continue;
    }
    const auto call = turn.call_id.empty() ? open.begin() : open.find(turn.call_id);
    if (turn.role == Role::kTool && call != open.end()) {
      open.erase(call);
      continue;
    }
    Turn user = empty_turn(Role::kUser);
    add_result(turn, user);
    turn = std::move(user);
    open.clear();  // no later result stands behind its call any more
    changed = true;
  }
  if (changed) join_neighbours(history, habits);
  return changed;
}

// An empty turn for each call that has no result, and for the assistant where the user interrupted.
bool fill_gaps(History& history, const ChatHabits& /*habits*/) {
  const std::size_t count = history.turns.size();
  Turns filled;
  std::vector<std::string> ids;
  std::size_t results = 0;
  std::set<std::string> answered;
  for (Turn& turn : history.turns) {
    if (turn.role == Role::kTool) {
      answered.insert(turn.call_id);
      ++results;
    } else {
      for (const std::string& id : ids) {
        if (results >= ids.size() || answered.contains(id)) continue;
        filled.emplace_back(empty_turn(Role::kTool)).call_id = id;
        ++results;
      }
      if (turn.role == Role::kUser && results > 0) filled.push_back(empty_turn(Role::kAssistant));
      ids.clear();
      answered.clear();
      results = 0;
      for (const ToolCall& call : turn.calls) ids.push_back(call.id);
    }
    filled.push_back(std::move(turn));
  }
  history.turns = std::move(filled);
  return history.turns.size() != count;
}

bool insert_text_before_calls(History& history, const ChatHabits& habits) {
  history.inserts_text_before_calls = habits.call_format_source != chat::FoundFormat::kUnknown &&
                                      std::ranges::any_of(history.turns, [](const Turn& turn) {
                                        return turn.text && !turn.calls.empty();
                                      });
  return history.inserts_text_before_calls;
}

bool split_text_from_calls(History& history, const ChatHabits& /*habits*/) {
  const std::size_t count = history.turns.size();
  Turns split;
  for (Turn& turn : history.turns) {
    split.push_back(std::move(turn));
    if (!split.back().has_text() || split.back().calls.empty()) continue;
    split.push_back({{.role = Role::kAssistant, .calls = std::exchange(split.back().calls, {})}});
  }
  history.turns = std::move(split);
  return history.turns.size() != count;
}

bool add_empty_reasoning(History& history, const ChatHabits& /*habits*/) {
  bool changed = false;
  for (Turn& turn : history.turns) {
    if (turn.role != Role::kAssistant || turn.reasoning) continue;
    turn.reasoning.emplace();
    changed = true;
  }
  return changed;
}

bool fill_empty_turns(History& history, const ChatHabits& /*habits*/) {
  bool changed = false;
  for (Turn& turn : history.turns) {
    if (turn.is_instruction() || turn.has_text() || !turn.calls.empty()) continue;
    turn.add("...");
    changed = true;
  }
  return changed;
}

// Mistral's older templates show a system message only while the user has the last word.
bool fold_instructions(History& history, const ChatHabits& habits) {
  bool changed = false;
  for (Turn& turn : history.turns) {
    if (!turn.is_instruction()) continue;
    turn.role = Role::kUser;
    changed = true;
  }
  if (!changed) return false;
  join_neighbours(history, habits);
  fill_gaps(history, habits);
  return true;
}

// Leaves only the user and the assistant, taking turns.
bool spell_out_tools(History& history, const ChatHabits& habits) {
  spell_out_results(history.turns);
  spell_out_calls(*habits.call_format, history.turns);
  open_with_user(history, habits);
  join_neighbours(history, habits);
  return true;
}

bool spell_out_everything(History& history, const ChatHabits& habits) {
  spell_out_tools(history, habits);
  return fold_instructions(history, habits);
}

// Joining turns can undo open_with_user, so it comes again.
constexpr Repair kRepairs[] = {
    wrap_broken_arguments,    respell_ids,          open_with_user,
    join_neighbours,          adopt_stray_results,  fill_gaps,
    insert_text_before_calls, separate_calls,       split_text_from_calls,
    add_empty_reasoning,      fill_empty_turns,     fold_instructions,
    spell_out_tools,          spell_out_everything, open_with_user};

}  // namespace

std::span<const Repair> all_repairs() { return kRepairs; }

bool separate_calls(History& history, const ChatHabits& /*habits*/) {
  Turns& turns = history.turns;
  const std::size_t count = turns.size();
  Turns separate;
  for (auto next = turns.begin(); next != turns.end();) {
    separate.push_back(std::move(*next++));
    if (separate.back().calls.size() < 2) continue;
    const std::vector<ToolCall> calls = std::exchange(separate.back().calls, {});

    const auto first_result = next;
    std::multimap<std::string, std::ptrdiff_t> unclaimed;
    for (; next != turns.end() && next->role == Role::kTool; ++next)
      unclaimed.emplace(next->call_id, next - first_result);
    std::vector<bool> claimed(unclaimed.size());

    for (const ToolCall& call : calls) {
      if (&call != calls.data()) separate.push_back({{.role = Role::kAssistant}});
      separate.back().calls = {call};
      const auto result = unclaimed.lower_bound(call.id);
      if (result == unclaimed.end() || result->first != call.id) continue;
      separate.push_back(std::move(first_result[result->second]));
      claimed[result->second] = true;
      unclaimed.erase(result);
    }
    for (std::ptrdiff_t i = 0; i < std::ssize(claimed); ++i) {
      if (!claimed[i]) separate.push_back(std::move(first_result[i]));
    }
  }
  turns = std::move(separate);
  return turns.size() != count;
}

}  // namespace tandem::history
