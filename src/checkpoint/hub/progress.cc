#include "checkpoint/hub/progress.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "base/log.h"
#include "base/units.h"

namespace tandem {
namespace {

constexpr std::chrono::milliseconds kBarInterval{100};
constexpr std::chrono::seconds kLineInterval{5};
constexpr std::uint64_t kSmallestShown = 1 << 20;
constexpr std::size_t kBarColumns = 20;

std::size_t terminal_columns() {
  winsize size{};
  return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

DownloadProgress::DownloadProgress(std::string name, std::uint64_t done, std::uint64_t total)
    : name_(std::move(name)),
      resumed_at_(done),
      total_(total),
      terminal_(::isatty(STDERR_FILENO) == 1) {
  if (total < kSmallestShown) return;
  if (done > 0) {
    log_info("resuming {} at {} of {}", name_, format_bytes(done), format_bytes(total));
  } else {
    log_info("downloading {} ({})", name_, format_bytes(total));
  }
}

DownloadProgress::~DownloadProgress() {
  if (drawn_) std::fputc('\n', stderr);
}

void DownloadProgress::update(std::uint64_t done) {
  if (total_ < kSmallestShown) return;
  const auto now = Clock::now();
  if (terminal_ && (now - shown_ >= kBarInterval || done == total_)) {
    draw_bar(done, now);
    shown_ = now;
  } else if (!terminal_ && now - shown_ >= kLineInterval) {
    log_info("{}: {}", name_, figures(done, now));
    shown_ = now;
  }
}

std::string DownloadProgress::figures(std::uint64_t done, Clock::time_point now) const {
  const double seconds = std::max(std::chrono::duration<double>(now - started_).count(), 1e-3);
  const double rate = std::max((done - std::min(done, resumed_at_)) / seconds, 1.0);
  const auto left = static_cast<std::uint64_t>((total_ - done) / rate);
  return fmt::format("{:3}% of {}, {}/s, {}:{:02} left", done * 100 / total_, format_bytes(total_),
                     format_bytes(static_cast<std::uint64_t>(rate)), left / 60, left % 60);
}

void DownloadProgress::draw_bar(std::uint64_t done, Clock::time_point now) {
  std::string line = fmt::format("[{:{}}] {}", std::string(done * kBarColumns / total_, '#'),
                                 kBarColumns, figures(done, now));
  // A line that wraps could not be redrawn.
  line.resize(std::min(line.size(), terminal_columns() - 1));
  std::fprintf(stderr, "\r%s\x1b[K", line.c_str());
  drawn_ = true;
}

}  // namespace tandem
