#include "checkpoint/hub/transport.h"

#include <curl/curl.h>

#include <algorithm>
#include <cctype>
#include <exception>

#include "base/log.h"
#include "checkpoint/hub/backoff.h"

namespace tandem {
namespace {

constexpr int kMaxRedirects = 8;
constexpr long kConnectSeconds = 10;
constexpr long kBufferBytes = 256 << 10;

// "scheme://host:port" in one spelling, or nothing if `url` is not an HTTP URL.
std::string origin_of(const std::string& url) {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> parsed(curl_url(), curl_url_cleanup);
  if (curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK) return {};
  const auto part = [&](CURLUPart which) {
    char* text = nullptr;
    curl_url_get(parsed.get(), which, &text, CURLU_DEFAULT_PORT);
    const std::unique_ptr<char, decltype(&curl_free)> owner(text, curl_free);
    return std::string(text == nullptr ? "" : text);
  };
  const std::string scheme = part(CURLUPART_SCHEME);
  if (scheme != "http" && scheme != "https") return {};
  return fmt::format("{}://{}:{}", scheme, part(CURLUPART_HOST), part(CURLUPART_PORT));
}

struct Transfer {
  CURL* curl;
  const HubRequest& request;
  HubReply reply;
  std::exception_ptr exception;  // it may not unwind through libcurl

  void add_header(std::string_view line) {
    if (line.starts_with("HTTP/")) {  // a proxy's or an interim reply may have come first
      long status = 0;
      curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
      reply = {.status = static_cast<int>(status)};
      return;
    }
    const auto colon = line.find(':');
    const auto first = line.find_first_not_of(" \t\r\n", colon + 1);
    if (colon == std::string_view::npos || first == std::string_view::npos) return;
    std::string name(line.substr(0, colon));
    std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
    reply.headers[name] = line.substr(first, line.find_last_not_of(" \t\r\n") + 1 - first);
  }

  void add_body(std::string_view piece) {
    if (reply.status / 100 == 2 && request.on_body) request.on_body(reply, piece);
  }
};

template <void (Transfer::*kAdd)(std::string_view)>
std::size_t receive(char* data, std::size_t /*always_one*/, std::size_t size, void* context) {
  auto& transfer = *static_cast<Transfer*>(context);
  try {
    (transfer.*kAdd)({data, size});
    return size;
  } catch (...) {
    transfer.exception = std::current_exception();
    return size + 1;  // any other size is an error
  }
}

}  // namespace

std::string_view HubReply::header(std::string_view name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? std::string_view() : found->second;
}

HubTransport::HubTransport(const HubOptions& options)
    : options_(options),
      origin_(origin_of(options.endpoint)),
      sends_token_(!options.token.empty()),
      curl_(curl_easy_init(), curl_easy_cleanup) {
  if (origin_.empty()) fail("HF_ENDPOINT must be a URL that starts with https:// or http://");
  if (!std::ranges::all_of(options.token, [](char c) { return c > ' ' && c < 0x7f; })) {
    fail("the Hugging Face token has characters that no token has. Check HF_TOKEN");
  }
  if (!curl_) fail("libcurl did not start");
}

HubReply HubTransport::send(const HubRequest& request) {
  std::string url = request.url;
  for (int hop = 0; hop <= kMaxRedirects; ++hop) {
    HubReply reply = send_with_fallback(url, request);
    if (reply.redirect.empty() || (request.follow && !request.follow(reply))) return reply;
    url = std::move(reply.redirect);
  }
  throw HubError(fmt::format("{} redirects in a loop. Check HF_ENDPOINT", origin_));
}

// The hub turns an expired token away even from a model that needs none.
HubReply HubTransport::send_with_fallback(const std::string& url, const HubRequest& request) {
  const bool with_token = sends_token_ && origin_of(url) == origin_;
  HubReply reply = send_to(url, request, with_token);
  if (!with_token || (reply.status != 401 && reply.status != 403)) return reply;
  HubReply anonymous = send_to(url, request, false);
  if (anonymous.status == 401 || anonymous.status == 403) return reply;
  log_warning("the hub refuses your token, so Tandem goes on without it. Check HF_TOKEN");
  sends_token_ = false;
  return anonymous;
}

HubReply HubTransport::send_to(const std::string& url, const HubRequest& request, bool with_token) {
  // Messages name only the origin: the rest of a URL can hold a password or a signature.
  const std::string origin = origin_of(url);
  if (origin.empty() || (origin_.starts_with("https:") && !origin.starts_with("https:"))) {
    throw HubError(fmt::format("{} redirects to an unsafe address. Check HF_ENDPOINT", origin_));
  }
  CURL* curl = curl_.get();
  Transfer transfer{.curl = curl, .request = request};
  curl_easy_reset(curl);
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_NOBODY, long{request.head});
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "tandem/" TANDEM_VERSION);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
#if CURL_AT_LEAST_VERSION(7, 87, 0)
  curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L);  // else a timeout waits for a hung DNS query
#endif
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, kBufferBytes);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, long{options_.stall_timeout.count()});
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, receive<&Transfer::add_header>);
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive<&Transfer::add_body>);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  if (request.time_limit) {
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, long{request.time_limit->count()});
  }
  if (request.from_byte > 0 || request.last_byte) {
    const std::string last = request.last_byte ? std::to_string(*request.last_byte) : "";
    curl_easy_setopt(curl, CURLOPT_RANGE, fmt::format("{}-{}", request.from_byte, last).c_str());
  }
  if (!options_.ca_bundle.empty()) {
    curl_easy_setopt(curl, CURLOPT_CAINFO, options_.ca_bundle.c_str());
  }
  if (with_token) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, options_.token.c_str());
  }

  const CURLcode code = curl_easy_perform(curl);
  if (transfer.exception) std::rethrow_exception(transfer.exception);
  if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE) {
    throw HubError(
        fmt::format("the certificate of {} cannot be verified. Install ca-certificates, or set "
                    "SSL_CERT_FILE to a bundle that trusts it",
                    origin));
  }
  if (code != CURLE_OK) {
    throw TransientHubError(fmt::format("cannot reach {}: {}", origin, curl_easy_strerror(code)));
  }
  const int status = transfer.reply.status;
  if (status == 408 || status == 429 || status >= 500) {
    const std::string message = fmt::format("{} answers with HTTP status {}", origin, status);
    if (status == 429 || status == 503) throw BusyHubError(message, wait_asked_by(transfer.reply));
    throw TransientHubError(message);
  }
  const char* redirect = nullptr;
  curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &redirect);
  if (redirect != nullptr) transfer.reply.redirect = redirect;
  return std::move(transfer.reply);
}

}  // namespace tandem
