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

// Where a pool's threads run. This one binds nothing, which is right for a single node.
class ThreadPlacement {
 public:
  explicit ThreadPlacement(int threads) : nodes_{{0, 0, threads}} {}
  virtual ~ThreadPlacement() = default;

  std::span<const NodeThreads> nodes() const { return nodes_; }
  int threads() const { return nodes_.back().end; }

  // `index` counts through nodes(). Both are wishes, which the system may refuse.
  virtual void bind_calling_thread(int /*index*/) const {}
  virtual void bind_memory(int /*index*/, std::span<std::byte> /*untouched*/) const {}

 protected:
  explicit ThreadPlacement(std::vector<NodeThreads> nodes) : nodes_(std::move(nodes)) {}

 private:
  std::vector<NodeThreads> nodes_;
};

}  // namespace tandem
