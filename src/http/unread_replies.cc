#include "http/unread_replies.h"

#include <utility>

namespace tandem {

void UnreadReplies::hold(Connection& connection, std::size_t bytes) {
  const auto [place, added] = places_.try_emplace(&connection);
  if (added) place->second = holders_.insert(holders_.end(), {&connection});
  bytes_ += bytes - std::exchange(place->second->bytes, bytes);
  while (bytes_ > most_bytes_ && holders_.size() > 1) {
    auto stalled = holders_.begin();
    if (stalled->connection == &connection) ++stalled;
    Connection& victim = *stalled->connection;
    forget(victim);
    victim.close("too many replies are waiting to be read");
  }
}

void UnreadReplies::forget(const Connection& connection) {
  const auto place = places_.find(&connection);
  if (place == places_.end()) return;
  bytes_ -= place->second->bytes;
  holders_.erase(place->second);
  places_.erase(place);
}

}  // namespace tandem
