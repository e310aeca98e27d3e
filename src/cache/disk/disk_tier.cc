#include "cache/disk/disk_tier.h"

#include <algorithm>
#include <chrono>
#include <limits>
#include <utility>

namespace tandem {
namespace {

// On their way in each direction. This also bounds the delay that work() adds to a step.
constexpr std::size_t kMostLaneBytes = 64 << 20;

template <typename T>
std::string_view text_of(std::span<T> values) {
  return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
}

}  // namespace

DiskTier::Key DiskTier::Prefix::key_of(const Place& place) const {
  Key key = digests[place.page];
  key.back() = static_cast<std::uint8_t>(place.part);
  return key;
}

bool DiskTier::Lane::has_room() const { return bytes < kMostLaneBytes; }

std::shared_ptr<DiskTier::Transfer> DiskTier::Lane::add(const Place& place, const Key& key,
                                                        std::size_t size) {
  const auto& transfer = transfers.emplace_back(std::make_shared<Transfer>(place, key));
  if (!spare_buffers.empty()) {
    transfer->bytes = std::move(spare_buffers.back());
    spare_buffers.pop_back();
  }
  transfer->bytes.resize(size);
  bytes += size;
  return transfer;
}

void DiskTier::Lane::pop() {
  bytes -= transfers.front()->bytes.size();
  // A snapshot's would grow every buffer to its size in the end.
  if (transfers.front()->place.part != kSnapshotPart)
    spare_buffers.push_back(std::move(transfers.front()->bytes));
  transfers.pop_front();
}

DiskTier::DiskTier(std::unique_ptr<PrefixFolder> folder, std::vector<Sha256> identities,
                   CacheBytes bytes)
    : folder_(std::move(folder)), identities_(std::move(identities)), bytes_(std::move(bytes)) {
  std::int64_t page_size = 1;
  for (CachePart part = 0; part <= kSnapshotPart; ++part) {
    // A model without attention still has pages in the first group.
    if (part > 0 && bytes_.size_of(part) == 0) continue;
    parts_.push_back(part);
    if (part != kSnapshotPart) page_size += PrefixFolder::size_on_disk(bytes_.size_of(part));
  }
  most_pages_ = static_cast<int>(
      std::min<std::int64_t>(folder_->capacity() / page_size, std::numeric_limits<int>::max()));
}

void DiskTier::extend(Prefix& prefix, const PagePool& pool, std::span<const TokenId> tokens,
                      int length) const {
  tokens = pool.with_lookahead(tokens, length);
  if (tokens.size() <= prefix.tokens.size()) return;
  prefix.tokens.insert(prefix.tokens.end(), tokens.begin() + std::ssize(prefix.tokens),
                       tokens.end());
  for (int page = static_cast<int>(prefix.digests.size()); page < most_pages_; ++page) {
    const PrefixTree::PageTokens own = pool.page_tokens(tokens, page);
    if (own.empty()) break;
    const Sha256& before = page > 0 ? prefix.digests.back() : identities_[prefix.scope.adapter];
    prefix.digests.push_back(
        sha256_of({text_of(std::span(before.data(), before.size())),
                   text_of(std::span(prefix.scope.salt.data(), before.size())), text_of(own)}));
  }
}

bool DiskTier::fetch(PagePool& pool, SequenceId id, const CacheScope& scope,
                     std::span<const TokenId> tokens, int reusable, int priority) {
  Fetch fetch{{id, scope}, priority};
  extend(fetch.prefix, pool, tokens, reusable);
  mark_used(fetch.prefix);
  if (choose_places(pool, fetch).empty()) return false;
  fetches_.insert(std::ranges::upper_bound(fetches_, priority, {}, &Fetch::priority),
                  std::move(fetch));
  return true;
}

void DiskTier::store(const PagePool& pool, SequenceId id, const CacheScope& scope,
                     std::span<const TokenId> tokens, int computed) {
  auto found = std::ranges::find(stores_, id, [](const Store& each) { return each.prefix.id; });
  if (found == stores_.end()) found = stores_.insert(found, Store{{id, scope}});
  extend(found->prefix, pool, tokens, computed);
}

void DiskTier::close(SequenceId id) {
  std::erase_if(fetches_, [&](const Fetch& each) { return each.prefix.id == id; });
  for (Store& each : stores_) each.closed |= each.prefix.id == id;
}

std::optional<DiskTier::SequenceId> DiskTier::work(PagePool& pool) {
  for (; writes_.front_has_ended(); writes_.pop())
    being_written_.erase(writes_.transfers.front()->key);
  std::erase_if(stores_, [&](Store& each) {
    advance(pool, each);
    if (!each.closed || each.next_page < std::ssize(each.prefix.digests)) return false;
    mark_used(each.prefix);
    return true;
  });
  if (stores_.empty() && writes_.transfers.empty()) writes_.spare_buffers.clear();

  for (auto fetch = fetches_.begin(); fetch != fetches_.end();) {
    if (fetch->stalled_at < pool.group(0).available()) fetch->stalled_at.reset();
    if (!fetch->stalled_at) advance(pool, *fetch);
    if (!fetch->stalled_at && !fetch->is_over()) break;
    const SequenceId id = fetch->prefix.id;
    const bool named = std::exchange(fetch->named, true);
    fetch = fetch->is_over() ? fetches_.erase(fetch) : std::next(fetch);
    if (!named) return id;
  }
  return std::nullopt;
}

bool DiskTier::is_fetching() const {
  return std::ranges::any_of(fetches_, [](const Fetch& each) { return !each.stalled_at; });
}

bool DiskTier::idle() const {
  return !is_fetching() && writes_.transfers.empty() &&
         std::ranges::none_of(stores_, &Store::is_due);
}

void DiskTier::pause() const {
  if (!idle()) std::this_thread::sleep_for(std::chrono::microseconds(500));
}

void DiskTier::flush(PagePool& pool) {
  fetches_.clear();
  for (; !idle(); pause()) work(pool);
}

// Those that the longest hit needs, if the pool lacks them.
std::deque<DiskTier::Place> DiskTier::choose_places(PagePool& pool, Fetch& fetch) const {
  const Prefix& prefix = fetch.prefix;
  const std::vector<PrefixTree::Node*> nodes = pool.find_nodes(prefix.scope, prefix.tokens);
  const auto in_pool = [&](const Place& place) {
    return place.page < std::ssize(nodes) && nodes[place.page]->id_of(place.part) >= 0;
  };
  std::array<int, kSnapshotPart + 1> missing_before{};
  fetch.pages = 0;
  for (int page = 0; page < std::ssize(prefix.digests); ++page) {
    bool whole = true;
    for (const CachePart part : parts_) {
      if (!in_pool({page, part}) && !folder_->has(prefix.key_of({page, part})))
        missing_before[part] = page + 1;
      whole &= missing_before[part] <= pool.first_needed_page(part, page + 1);
    }
    if (whole) fetch.pages = page + 1;
  }
  std::deque<Place> places;
  for (int page = 0; page < fetch.pages; ++page) {
    for (const CachePart part : parts_) {
      if (page >= pool.first_needed_page(part, fetch.pages) && !in_pool({page, part}))
        places.push_back({page, part});
    }
  }
  return places;
}

void DiskTier::advance(PagePool& pool, Fetch& fetch) {
  if (!fetch.wanted) fetch.wanted = choose_places(pool, fetch);
  Lane& lane = fetch.lane;
  bool has_room = true;
  if (lane.front_has_ended()) {
    PagePool::Restoring restoring(pool, fetch.prefix.scope, fetch.prefix.tokens, fetch.pages);
    // The pages behind a damaged one are still of use, once that has been computed.
    for (; lane.front_has_ended(); lane.pop()) {
      const Transfer& transfer = *lane.transfers.front();
      if (!transfer.succeeded || restoring.has(transfer.place)) continue;
      const std::optional<int> id = restoring.add(transfer.place);
      has_room = id.has_value();
      if (!has_room) break;
      bytes_.write(transfer.place.part, *id, transfer.bytes);
      ++restored_;
    }
  }
  if (!has_room) {
    fetch.stalled_at = pool.group(0).available();
    fetch.wanted.reset();
    lane = {};
    return;
  }
  for (; !fetch.wanted->empty() && lane.has_room(); fetch.wanted->pop_front()) {
    const Place place = fetch.wanted->front();
    reader_.post(
        [this, transfer = lane.add(place, fetch.prefix.key_of(place), bytes_.size_of(place.part))] {
          transfer->succeeded = folder_->read(transfer->key, transfer->bytes);
          transfer->ended = true;
        });
  }
}

// What the pool has dropped meanwhile is passed over.
void DiskTier::advance(PagePool& pool, Store& store) {
  const Prefix& prefix = store.prefix;
  if (store.next_page == std::ssize(prefix.digests) || !writes_.has_room()) return;
  const std::vector<PrefixTree::Node*> nodes = pool.find_nodes(prefix.scope, prefix.tokens);
  for (int& page = store.next_page; page < std::ssize(prefix.digests) && writes_.has_room();
       ++page) {
    for (const CachePart part : parts_) {
      const int id = page < std::ssize(nodes) ? nodes[page]->id_of(part) : -1;
      const Key key = prefix.key_of({page, part});
      if (id < 0 || folder_->has(key) || !being_written_.insert(key).second) continue;
      const std::shared_ptr<Transfer> transfer =
          writes_.add({page, part}, key, bytes_.size_of(part));
      bytes_.read(part, id, transfer->bytes);
      writer_.post([this, transfer] {
        folder_->write(transfer->key, transfer->bytes);
        transfer->ended = true;
      });
    }
  }
}

// A prefix that is always found in memory must not grow old on the disk.
void DiskTier::mark_used(const Prefix& prefix) {
  std::vector<Key> keys;
  keys.reserve(prefix.digests.size() * parts_.size());
  for (int page = 0; page < std::ssize(prefix.digests); ++page) {
    for (const CachePart part : parts_) keys.push_back(prefix.key_of({page, part}));
  }
  writer_.post([this, keys = std::move(keys)] { folder_->mark_used(keys); });
}

}  // namespace tandem
