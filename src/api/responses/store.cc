#include "api/responses/store.h"

#include <fmt/core.h>

#include <charconv>

namespace tandem::responses {
namespace {

std::size_t bytes_of(const StoredResponse& response) {
  constexpr std::size_t kEntryBytes = 512;  // its keys, and the nodes that hold them
  std::size_t bytes = kEntryBytes;
  for (const Message& message : response.history) {
    bytes += sizeof message + (message.text ? message.text->size() : 0) +
             (message.reasoning ? message.reasoning->size() : 0) + message.call_id.size();
    for (const ToolCall& call : message.calls)
      bytes += sizeof call + call.id.size() + call.name.size() + call.arguments.size();
  }
  for (const ReplyBlock& block : response.output)
    bytes += sizeof block + block.text.size() + block.name.size();
  return bytes;
}

}  // namespace

void ResponseStore::add(const Key& key, StoredResponse response) {
  const std::size_t bytes = bytes_of(response);
  if (bytes > most_bytes_) return;
  auto shared = std::make_shared<const StoredResponse>(std::move(response));
  const std::scoped_lock lock(mutex_);
  entries_.push_front({key, std::move(shared), bytes});
  places_[key] = entries_.begin();
  bytes_ += bytes;
  while (bytes_ > most_bytes_) {
    bytes_ -= entries_.back().bytes;
    places_.erase(entries_.back().key);
    entries_.pop_back();
  }
}

std::shared_ptr<const StoredResponse> ResponseStore::find(const Key& key) {
  const std::scoped_lock lock(mutex_);
  const auto found = places_.find(key);
  if (found == places_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found->second);
  return found->second->response;
}

std::string item_id(ReplyBlock::Kind kind, std::string_view response_id, std::size_t index) {
  constexpr std::string_view kPrefixes[] = {"rs", "msg", "fc"};
  return fmt::format("{}_{}_{}", kPrefixes[kind], response_id.substr(kResponseIdPrefix.size()),
                     index);
}

std::optional<std::pair<std::string, std::size_t>> parse_item_id(std::string_view id) {
  const std::size_t first = id.find('_');
  const std::size_t last = id.rfind('_');
  if (first == last) return std::nullopt;
  const std::string_view digits = id.substr(last + 1);
  std::size_t index = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), index);
  if (error != std::errc() || end != digits.end()) return std::nullopt;
  return std::pair(fmt::format("{}{}", kResponseIdPrefix, id.substr(first + 1, last - first - 1)),
                   index);
}

}  // namespace tandem::responses
