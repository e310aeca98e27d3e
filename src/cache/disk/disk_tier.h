#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <list>
#include <memory>
#include <set>
#include <vector>

#include "base/task_thread.h"
#include "cache/cache_bytes.h"
#include "cache/disk/prefix_folder.h"
#include "cache/page_pool.h"

namespace tandem {

// Copies a pool's prefix cache to a folder, and back. It holds no page: it takes what the pool
// still has, and gives it pages that count as cached. So the scheduler sees only more hits.
//
// The caller's thread moves bytes between pages and buffers, and two others do the rest.
class DiskTier {
 public:
  using SequenceId = std::uint64_t;

  // `identities` name all that decides the cached bits but tokens and salt: the base model's, and
  // then each adapter's.
  DiskTier(std::unique_ptr<PrefixFolder> folder, std::vector<Sha256> identities, CacheBytes bytes);

  // Returns false if the folder adds nothing to the pool's hit within `reusable` of the tokens.
  // Else work() will name the sequence, once its hit is there or the pool has no room for it. The
  // fetch then goes on whenever there is more. The lowest priority goes first.
  bool fetch(PagePool& pool, SequenceId id, const CacheScope& scope,
             std::span<const TokenId> tokens, int reusable, int priority);
  // Keeps the pages of the first `computed` tokens.
  void store(const PagePool& pool, SequenceId id, const CacheScope& scope,
             std::span<const TokenId> tokens, int computed);
  // Ends its fetch. What it has given to store() is still kept.
  void close(SequenceId id);

  // Does what it can without waiting, and gives a sequence that need wait no longer, if any. No
  // step may be under way, since its pages are published before they are computed.
  std::optional<SequenceId> work(PagePool& pool);
  bool is_fetching() const;
  bool idle() const;
  // Lets a moment pass for the disk.
  void pause() const;
  // Returns once all that is to be stored is on its way.
  void flush(PagePool& pool);
  // Pages and snapshots that the pool has been given.
  std::uint64_t restored() const { return restored_; }

 private:
  using Key = PrefixFolder::Key;
  using Place = PagePool::Place;

  struct Prefix {
    SequenceId id = 0;
    CacheScope scope;
    std::vector<TokenId> tokens;
    std::vector<Sha256> digests;  // of each full page and all before it

    Key key_of(const Place& place) const;
  };
  struct Transfer {
    Place place;
    Key key;
    std::vector<std::byte> bytes;
    bool succeeded = false;
    std::atomic<bool> ended = false;
  };
  // Transfers that end in order.
  struct Lane {
    std::deque<std::shared_ptr<Transfer>> transfers;
    std::size_t bytes = 0;
    std::vector<std::vector<std::byte>> spare_buffers;

    bool has_room() const;
    std::shared_ptr<Transfer> add(const Place& place, const Key& key, std::size_t size);
    bool front_has_ended() const { return !transfers.empty() && transfers.front()->ended; }
    void pop();
  };
  struct Fetch {
    Prefix prefix;
    int priority = 0;
    bool named = false;             // by work()
    std::optional<int> stalled_at;  // the pages that were available when they were too few
    std::optional<std::deque<Place>> wanted;  // chosen once it is the first in line
    int pages = 0;                            // of the hit that it will give
    Lane lane;

    bool is_over() const { return wanted && wanted->empty() && lane.transfers.empty(); }
  };
  struct Store {
    Prefix prefix;
    int next_page = 0;
    bool closed = false;

    bool is_due() const { return closed || next_page < std::ssize(prefix.digests); }
  };

  void extend(Prefix& prefix, const PagePool& pool, std::span<const TokenId> tokens,
              int length) const;
  std::deque<Place> choose_places(PagePool& pool, Fetch& fetch) const;
  void advance(PagePool& pool, Fetch& fetch);
  void advance(PagePool& pool, Store& store);
  void mark_used(const Prefix& prefix);

  std::unique_ptr<PrefixFolder> folder_;
  std::vector<Sha256> identities_;
  CacheBytes bytes_;
  std::vector<CachePart> parts_;  // that have any bytes
  int most_pages_ = 0;            // of one prefix, which would otherwise push out its own start
  std::list<Fetch> fetches_;
  std::list<Store> stores_;
  std::uint64_t restored_ = 0;
  Lane writes_;
  std::set<Key> being_written_;
  TaskThread reader_{"tandem-read"};
  TaskThread writer_{"tandem-write"};
};

}  // namespace tandem
