#pragma once

#include <cstddef>
#include <memory>
#include <string_view>

namespace tandem {

// Writes lines to a descriptor from a thread of its own, so that a stalled reader blocks no caller.
class LineWriter {
 public:
  LineWriter(int descriptor, std::size_t max_waiting_bytes);
  LineWriter(const LineWriter&) = delete;
  LineWriter& operator=(const LineWriter&) = delete;
  // Gives the reader a second to take the rest.
  ~LineWriter();

  // Returns false, and drops the line, if too much is waiting.
  bool write(std::string_view line);

 private:
  struct Queue;

  std::shared_ptr<Queue> queue_;  // the thread keeps it, as it may stay stuck in a write
  std::size_t max_waiting_bytes_;
};

}  // namespace tandem
