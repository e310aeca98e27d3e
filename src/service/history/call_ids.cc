#include "service/history/call_ids.h"

#include <fmt/core.h>

#include <list>
#include <map>
#include <utility>

namespace tandem::history {
namespace {

// One turn's calls that have no result yet.
class OpenCalls {
 public:
  void add(const ToolCall& call, const std::string& new_id) {
    for (Queue* queue : {&by_id_[call.id], &by_name_[call.name], &all_})
      queue->push_back(new_ids_.size());
    new_ids_.emplace_back(new_id);
  }

  // The new id of the call that it answers.
  std::optional<std::string> take(const Turn& result) {
    if (!result.call_id.empty()) return take_first(by_id_[result.call_id]);
    const auto name = result.template_fields.find("name");
    if (name != result.template_fields.end() && name->second.is_string()) {
      if (auto id = take_first(by_name_[name->second.get<std::string>()])) return id;
    }
    return take_first(all_);
  }

 private:
  using Queue = std::list<std::size_t>;

  std::optional<std::string> take_first(Queue& queue) {
    while (!queue.empty() && !new_ids_[queue.front()]) queue.pop_front();
    if (queue.empty()) return std::nullopt;
    return std::exchange(new_ids_[queue.front()], std::nullopt);
  }

  std::vector<std::optional<std::string>> new_ids_;  // until they are answered
  std::map<std::string, Queue> by_id_;
  std::map<std::string, Queue> by_name_;
  Queue all_;
};

}  // namespace

void number_calls(Turns& turns) {
  OpenCalls open;
  std::size_t index = 0;
  for (Turn& turn : turns) {
    if (!turn.calls.empty()) open = {};
    for (ToolCall& call : turn.calls) {
      std::string id = fmt::format("functions.{}:{}", call.name, index++);
      open.add(call, id);
      call.id = std::move(id);
    }
    if (turn.role != Role::kTool) continue;
    if (auto id = open.take(turn)) turn.call_id = std::move(*id);
  }
}

}  // namespace tandem::history
