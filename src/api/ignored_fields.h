#pragma once

#include <functional>
#include <mutex>
#include <set>
#include <string>

#include "api/json_reader.h"

namespace tandem {

// Names in the log, once each, the fields of requests that no route has looked at. Any thread may
// use it.
class IgnoredFields {
 public:
  // Lets `read` read the body, and then names what it passed over, unless it throws.
  void watch(const JsonDocument& body, const std::function<void(const JsonField&)>& read);

 private:
  void name_once(const std::string& path);

  std::mutex mutex_;
  std::set<std::string> named_;
};

}  // namespace tandem
