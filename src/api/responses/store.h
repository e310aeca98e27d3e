#pragma once

#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "api/reply_block.h"
#include "base/sha256.h"

namespace tandem::responses {

struct StoredResponse {
  std::vector<Message> history;  // all that came before the output, but for `instructions`
  std::vector<ReplyBlock> output;
};

// The responses that later requests may refer to, in memory. The least recently used leave first.
// Any thread may use it.
class ResponseStore {
 public:
  // With the owner, so that one client cannot continue another's conversation.
  using Key = std::pair<Sha256, std::string>;

  explicit ResponseStore(std::size_t most_bytes = 64 << 20) : most_bytes_(most_bytes) {}

  void add(const Key& key, StoredResponse response);
  // Null if it never was there, or has left.
  std::shared_ptr<const StoredResponse> find(const Key& key);

 private:
  struct Entry {
    Key key;
    std::shared_ptr<const StoredResponse> response;
    std::size_t bytes = 0;
  };

  std::size_t most_bytes_;
  std::mutex mutex_;
  std::list<Entry> entries_;  // the most recently used first
  std::map<Key, std::list<Entry>::iterator> places_;
  std::size_t bytes_ = 0;
};

// An output item's id tells its response and its place there, so items need no index of their own.
std::string item_id(ReplyBlock::Kind kind, std::string_view response_id, std::size_t index);
// The response's id and the index. Nothing if item_id() cannot have made it.
std::optional<std::pair<std::string, std::size_t>> parse_item_id(std::string_view id);

inline constexpr std::string_view kResponseIdPrefix = "resp_";

}  // namespace tandem::responses
