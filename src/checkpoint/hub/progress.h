#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace tandem {

// Shows one download on standard error: a bar on a terminal, else an occasional log line.
class DownloadProgress {
 public:
  DownloadProgress(std::string name, std::uint64_t done, std::uint64_t total);
  DownloadProgress(const DownloadProgress&) = delete;
  DownloadProgress& operator=(const DownloadProgress&) = delete;
  ~DownloadProgress();

  void update(std::uint64_t done);

 private:
  using Clock = std::chrono::steady_clock;

  std::string figures(std::uint64_t done, Clock::time_point now) const;
  void draw_bar(std::uint64_t done, Clock::time_point now);

  std::string name_;
  std::uint64_t resumed_at_;
  std::uint64_t total_;
  bool terminal_;
  bool drawn_ = false;
  Clock::time_point started_ = Clock::now();
  Clock::time_point shown_ = started_;
};

}  // namespace tandem
