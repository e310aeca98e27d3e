#include "cli/exactness/api_client.h"

#include <curl/curl.h>

#include <algorithm>
#include <memory>
#include <nlohmann/json.hpp>

#include "base/log.h"
#include "checkpoint/hub.h"

namespace tandem {
namespace {

constexpr std::size_t kMostReplyBytes = 64 << 20;
constexpr std::size_t kQuotedReplyBytes = 300;

std::size_t append_reply(char* data, std::size_t /*always_one*/, std::size_t size, void* context) {
  auto& reply = *static_cast<std::string*>(context);
  return reply.append(data, size).size() <= kMostReplyBytes ? size : 0;
}

}  // namespace

ApiClient::ApiClient(std::string url, std::string key)
    : url_(std::move(url)),
      key_(std::move(key)),
      ca_bundle_(HubOptions::from_environment().ca_bundle) {
  if (!url_.starts_with("http://") && !url_.starts_with("https://"))
    fail("--url must start with http:// or https://");
  if (printable(key_) != key_) fail("the API key must be one line of text");
  url_.erase(url_.find_last_not_of('/') + 1);
  if (std::ranges::count(url_, '/') == 2) url_ += "/v1";
  curl_global_init(CURL_GLOBAL_DEFAULT);  // before threads would race to it
}

Json ApiClient::call(const std::string& route, const std::optional<std::string>& body) const {
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> owner(curl_easy_init(),
                                                                  curl_easy_cleanup);
  const std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(
      curl_slist_append(nullptr, "Content-Type: application/json"), curl_slist_free_all);
  CURL* curl = owner.get();
  if (curl == nullptr) fail("libcurl did not start");
  std::string reply;
  curl_easy_setopt(curl, CURLOPT_URL, (url_ + route).c_str());
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "tandem/" TANDEM_VERSION);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, 10L);
  curl_easy_setopt(curl, CURLOPT_TIMEOUT, 1800L);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, append_reply);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &reply);
  if (body) curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body->c_str());
  if (!ca_bundle_.empty()) curl_easy_setopt(curl, CURLOPT_CAINFO, ca_bundle_.c_str());
  if (!key_.empty()) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, key_.c_str());
  }
  const CURLcode code = curl_easy_perform(curl);
  if (code == CURLE_PEER_FAILED_VERIFICATION)
    fail("the server's certificate cannot be verified. Set SSL_CERT_FILE to a file that trusts it");
  if (code != CURLE_OK) fail("cannot reach the server: {}. Check --url", curl_easy_strerror(code));
  long status = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  if (status == 200) return parse_json_object(reply, "the server's reply to " + route);
  const std::string message = fmt::format("{} answers {}: {}", route, status,
                                          printable(reply.substr(0, kQuotedReplyBytes)));
  if (status == 401 || status == 403) fail("{}. Check --api-key", message);
  throw RefusedRequest(message);
}

}  // namespace tandem
