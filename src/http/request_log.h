#pragma once

#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.h"
#include "base/log.h"

namespace tandem {

// One request's line in the log. It is written once the connection, and every handler that has
// something to add, has let go of it. Any thread may call it.
class RequestLog {
 public:
  // `offered_id` is the client's X-Request-Id, which is taken if it looks like an id.
  RequestLog(std::string_view method, std::string_view path, std::string_view offered_id,
             std::uint64_t own_id);
  RequestLog(const RequestLog&) = delete;
  RequestLog& operator=(const RequestLog&) = delete;
  ~RequestLog();

  const std::string& id() const { return id_; }
  // Of each of these, the first counts.
  void set_status(int status);
  void set_reason(std::string_view reason);
  // Leaves the line out.
  void mute();
  // For a request with a prompt. The fields include its time.
  void set_summary(std::vector<LogField> fields);

 private:
  std::string id_;
  std::string method_;
  std::string path_;
  double arrival_ = steady_seconds();

  std::mutex mutex_;
  bool muted_ = false;
  int status_ = 0;
  std::string reason_;
  std::vector<LogField> summary_;
};

}  // namespace tandem
