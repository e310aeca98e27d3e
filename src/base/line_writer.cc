#include "base/line_writer.h"

#include <unistd.h>

#include <cerrno>
#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>
#include <utility>

#include "base/background_thread.h"

namespace tandem {
namespace {

void write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return;
    if (written > 0) bytes.remove_prefix(written);
  }
}

}  // namespace

struct LineWriter::Queue {
  std::mutex mutex;
  std::condition_variable changed;
  std::string waiting;
  bool closed = false;
  bool emptied = false;

  void run(int descriptor) {
    become_background_thread("tandem-log");
    std::unique_lock lock(mutex);
    while (!emptied) {
      changed.wait(lock, [&] { return closed || !waiting.empty(); });
      const std::string lines = std::exchange(waiting, {});
      lock.unlock();
      write_all(descriptor, lines);
      lock.lock();
      emptied = closed && waiting.empty();
    }
    changed.notify_all();
  }
};

LineWriter::LineWriter(int descriptor, std::size_t max_waiting_bytes)
    : queue_(std::make_shared<Queue>()), max_waiting_bytes_(max_waiting_bytes) {
  std::thread(&Queue::run, queue_, descriptor).detach();
}

LineWriter::~LineWriter() {
  std::unique_lock lock(queue_->mutex);
  queue_->closed = true;
  queue_->changed.notify_all();
  queue_->changed.wait_for(lock, std::chrono::seconds(1), [&] { return queue_->emptied; });
}

bool LineWriter::write(std::string_view line) {
  const std::scoped_lock lock(queue_->mutex);
  if (queue_->waiting.size() > max_waiting_bytes_) return false;
  queue_->waiting += line;
  queue_->changed.notify_all();
  return true;
}

}  // namespace tandem
