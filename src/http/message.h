#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace tandem {

class RequestLog;

using HttpHeaders = std::vector<std::pair<std::string, std::string>>;

struct HttpRequest {
  std::string method;
  std::string path;  // percent-decoded, so it may hold any bytes; without the query
  HttpHeaders headers;
  std::string body;
  std::shared_ptr<RequestLog> log;

  // The first header of that name, in any case. Empty if there is none.
  std::string_view header(std::string_view name) const;
  // Whether it has `Authorization: Bearer TOKEN`. The time taken tells nothing about `token`.
  bool has_bearer_token(std::string_view token) const;
  // The same for Anthropic's `x-api-key: KEY`.
  bool has_api_key(std::string_view key) const;
  // Whether `Accept` names that media type itself, with a weight above 0. Wildcards do not count.
  bool asks_for(std::string_view media_type) const;
};

struct HttpResponse {
  int status = 200;
  std::string content_type = "application/json";
  HttpHeaders headers;
  std::string body;
  std::string reason;  // of an error, for the log
};

// The host and port of a target in absolute form, which replace `Host`. Else empty.
std::string_view authority_of_target(std::string_view target);
// The decoded path of a request line's target.
std::string path_of_target(std::string_view target);

// Appends a server-sent event that carries `data`.
void append_event(std::string& events, std::string_view data);
void append_named_event(std::string& events, std::string_view name, std::string_view data);

}  // namespace tandem
