#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace tandem {

// The link between the ranks of a group, which all take the same steps.
class Peers {
 public:
  // Either may be empty, which the other end knows too.
  struct Transfer {
    std::span<const std::byte> sent;
    std::span<std::byte> received;
  };

  virtual ~Peers() = default;

  // Returns when all are done. The member's own is left out.
  virtual void exchange(std::span<const Transfer> by_member) = 0;
};

// A group's collectives, with buffers that grow to the largest step.
class Collectives {
 public:
  Collectives(Peers* peers, int members, int member)
      : peers_(peers), member_(member), parts_(members), outboxes_(members), transfers_(members) {}

  // Sets the size of what comes from a member, and gives its room.
  std::span<std::byte> expect(int from, std::size_t bytes) { return parts_[from].resize(bytes); }
  std::span<std::byte> part(int from) const { return parts_[from].used; }
  // Likewise, for all_to_all().
  std::span<std::byte> address(int to, std::size_t bytes) {
    return to == member_ ? expect(to, bytes) : outboxes_[to].resize(bytes);
  }

  // Sends this member's own part to all.
  void all_gather() {
    exchange([&](std::size_t) { return part(member_); });
  }
  // Sends it to the first member only. The others expect nothing.
  void gather() {
    exchange(
        [&](std::size_t to) { return part(member_).first(to == 0 ? part(member_).size() : 0); });
  }
  void all_to_all() {
    exchange([&](std::size_t to) { return outboxes_[to].used; });
  }

 private:
  struct Buffer {
    std::vector<std::byte> room;
    std::span<std::byte> used;

    std::span<std::byte> resize(std::size_t bytes) {
      if (bytes > room.size()) room.resize(bytes);
      return used = std::span(room).first(bytes);
    }
  };

  void exchange(const auto& sent_to) {
    for (std::size_t i = 0; i < parts_.size(); ++i) transfers_[i] = {sent_to(i), parts_[i].used};
    transfers_[member_] = {};
    peers_->exchange(transfers_);
  }

  Peers* peers_;
  int member_;
  std::vector<Buffer> parts_;
  std::vector<Buffer> outboxes_;
  std::vector<Peers::Transfer> transfers_;
};

}  // namespace tandem
