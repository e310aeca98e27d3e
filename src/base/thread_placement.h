#pragma once

#include <cstddef>
#include <span>
#include <utility>
#include <vector>

namespace tandem {

// The consecutive threads of a pool that run on one NUMA node.
struct NodeThreads {
  int node = 0;  // the system's number for it
  int first = 0;
  int end = 0;
};

// The consecutive threads of a pool that run on one kind of a hybrid processor's cores.
struct KindThreads {
  int speed = 0;  // in per cent of the fastest kind's
  int cores = 0;
  int first = 0;
  int end = 0;
};

// Where a pool's threads run. This one binds nothing, which is right for a single node.
class ThreadPlacement {
 public:
  explicit ThreadPlacement(int threads) : nodes_{{0, 0, threads}} {}
  virtual ~ThreadPlacement() = default;

  std::span<const NodeThreads> nodes() const { return nodes_; }
  // The fastest first, on a single node. There are none if all cores are alike.
  std::span<const KindThreads> kinds() const { return kinds_; }
  int threads() const { return nodes_.back().end; }

  // `index` counts through nodes(). These are wishes, which the system may refuse.
  virtual void bind_calling_thread(int /*index*/) const {}
  virtual void bind_memory(int /*index*/, std::span<std::byte> /*untouched*/) const {}
  virtual void bind_to_kind_of(int /*thread*/) const {}

 protected:
  explicit ThreadPlacement(std::vector<NodeThreads> nodes, std::vector<KindThreads> kinds = {})
      : nodes_(std::move(nodes)), kinds_(std::move(kinds)) {}

 private:
  std::vector<NodeThreads> nodes_;
  std::vector<KindThreads> kinds_;
};

}  // namespace tandem
