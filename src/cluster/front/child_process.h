#pragma once

#include <sys/types.h>

#include <atomic>
#include <functional>
#include <optional>
#include <string>
#include <thread>

#include "base/file.h"
#include "cluster/front/mpirun.h"

namespace tandem {

// A program that ends when its standard input does: with this object, or with this process.
class ChildProcess {
 public:
  // `on_line` gets its output and its errors, on a thread of this object's.
  ChildProcess(const Command& command, std::function<void(const std::string&)> on_line);
  // Waits for it to end.
  ~ChildProcess();

  void stop() { lifeline_.reset(); }
  // Once it has ended, and all of its lines have been read.
  bool ended() const { return status_ != kRunning; }
  bool succeeded() const { return status_ == 0; }

 private:
  static constexpr int kRunning = -1;

  std::optional<FileDescriptor> lifeline_;
  std::atomic<int> status_ = kRunning;
  std::jthread reader_;
};

}  // namespace tandem
