#include "service/history.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "service/history/call_ids.h"
#include "service/history/outline.h"
#include "service/history/repairs.h"
#include "service/history/tool_text.h"

namespace tandem {
namespace history {
namespace {

// The user and the assistant take turns with text, behind at most one system message.
bool is_plain(const Turns& turns) {
  const std::size_t first = turns.front().role == Role::kSystem ? 1 : 0;
  for (std::size_t i = first; i < turns.size(); ++i) {
    const Role expected = (i - first) % 2 == 0 ? Role::kUser : Role::kAssistant;
    if (turns[i].role != expected || !turns[i].has_text() || !turns[i].calls.empty()) return false;
  }
  return turns.back().role == Role::kUser;
}

// Tries repairs on a history's outline. Each is tried once, and then each that was kept is left out
// once, so the number of renderings does not depend on the history.
class RepairSearch {
 public:
  RepairSearch(const Turns& turns, const ChatTemplate& chat_template, const ChatOptions& options)
      : outline_(turns), turns_(outline_.turns()), template_(chat_template), options_(options) {
    // An id may be all that shows of a call, and its name has changed.
    if (template_.habits().call_format->numbers_calls) number_calls(turns_);
    options_.continue_final_message = false;
  }

  // None if none helps.
  std::vector<Repair> run() const {
    History history{turns_};
    std::vector<Repair> kept;
    std::size_t loss = loss_of(history);
    for (const Repair repair : all_repairs()) {
      if (loss == 0) break;
      History repaired = history;
      if (!repair(repaired, template_.habits())) continue;
      // A refusal may have several causes, and only shows progress when the last is gone.
      const std::size_t new_loss = loss_of(repaired);
      if (new_loss >= loss && loss != kRefused) continue;
      history = std::move(repaired);
      loss = new_loss;
      kept.push_back(repair);
    }
    return loss == kRefused ? std::vector<Repair>() : without_needless(std::move(kept), loss);
  }

 private:
  static constexpr std::size_t kRefused = SIZE_MAX;

  std::size_t loss_of(const History& history) const {
    ChatOptions options = options_;
    options.inserts_text_before_calls = history.inserts_text_before_calls;
    const auto prompt = template_.try_text(to_template_messages(history.turns), options);
    return prompt ? outline_.count_lost(*prompt) : kRefused;
  }

  // The last one is known to help.
  std::vector<Repair> without_needless(std::vector<Repair> repairs, std::size_t loss) const {
    for (auto i = std::ssize(repairs) - 2; i >= 0; --i) {
      std::vector<Repair> fewer = repairs;
      fewer.erase(fewer.begin() + i);
      History history{turns_};
      for (const Repair repair : fewer) repair(history, template_.habits());
      if (loss_of(history) <= loss) repairs = std::move(fewer);
    }
    return repairs;
  }

  Outline outline_;
  Turns turns_;
  const ChatTemplate& template_;
  ChatOptions options_;
};

// What the template is known to leave out.
History with_tools_made_up_for(const Conversation& conversation, const ChatHabits& habits) {
  History history;
  Turns& turns = history.turns;
  for (const Message& message : conversation.messages) turns.push_back({message});
  const auto has_calls = [](const Turn& turn) { return !turn.calls.empty(); };
  if (!habits.writes_calls && std::ranges::any_of(turns, has_calls)) {
    if (!habits.has_tool_role) spell_out_results(turns);
    spell_out_calls(*habits.call_format, turns);
  }
  if (habits.call_format->numbers_calls) number_calls(turns);
  if (habits.call_format->one_call_a_turn) separate_calls(history, habits);
  if (!habits.lists_tools && conversation.offers_tools())
    describe_tools(conversation.tools, *habits.call_format, turns);
  return history;
}

}  // namespace
}  // namespace history

Json history_for_template(const Conversation& conversation, const ChatTemplate& chat_template,
                          ChatOptions& options) {
  const ChatHabits& habits = chat_template.habits();
  history::History history = history::with_tools_made_up_for(conversation, habits);
  if (!habits.takes_plain_turns || !history::is_plain(history.turns)) {
    for (const history::Repair repair :
         history::RepairSearch(history.turns, chat_template, options).run())
      repair(history, habits);
  }
  if (habits.takes_reasoning_in_content) {
    for (history::Turn& turn : history.turns) turn.spell_out_reasoning(habits.reasoning->tags);
  }
  options.inserts_text_before_calls = history.inserts_text_before_calls;
  return history::to_template_messages(history.turns);
}

}  // namespace tandem
