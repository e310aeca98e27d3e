#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstdlib>
#include <initializer_list>

#include "base/file.h"
#include "base/variables.h"
#include "checkpoint/hub.h"

namespace tandem {
namespace {

namespace fs = std::filesystem;

// The value of the first of these variables that is not empty.
std::string variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return {};
}

fs::path path_variable(std::initializer_list<const char*> names, const fs::path& otherwise) {
  const std::string value = variable(names);
  if (value.starts_with("~/")) return home_folder() / value.substr(2);
  return value.empty() ? otherwise : fs::path(value);
}

bool is_true(std::string value) {
  std::ranges::transform(value, value.begin(), [](unsigned char c) { return std::tolower(c); });
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

std::string trimmed(const std::string& text) {
  const auto first = text.find_first_not_of(" \t\r\n");
  if (first == std::string::npos) return {};
  return text.substr(first, text.find_last_not_of(" \t\r\n") + 1 - first);
}

// A package brings Debian's libcurl, which knows only Debian's place for these.
fs::path find_ca_bundle() {
  std::string named = variable({"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"});
  if (!named.empty()) return named;
  for (const char* path :
       {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
        "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    if (::access(path, R_OK) == 0) return path;
  }
  return {};
}

}  // namespace

HubOptions HubOptions::from_environment() {
  HubOptions options;
  const fs::path user_cache = path_variable({"XDG_CACHE_HOME"}, home_folder() / ".cache");
  const fs::path hf_home = path_variable({"HF_HOME"}, user_cache / "huggingface");
  options.cache = path_variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, hf_home / "hub");
  options.ca_bundle = find_ca_bundle();
  options.offline = is_true(variable({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}));

  if (const std::string endpoint = variable({"HF_ENDPOINT"}); !endpoint.empty()) {
    options.endpoint = endpoint.substr(0, endpoint.find_last_not_of('/') + 1);
  }

  options.token = trimmed(variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}));
  const fs::path token_file = path_variable({"HF_TOKEN_PATH"}, hf_home / "token");
  if (options.token.empty() && ::access(token_file.c_str(), R_OK) == 0) {
    options.token = trimmed(read_file(token_file));
  }

  const std::string timeout = variable({"HF_HUB_DOWNLOAD_TIMEOUT"});
  int seconds = 0;
  std::from_chars(timeout.data(), timeout.data() + timeout.size(), seconds);
  if (seconds > 0) options.stall_timeout = std::chrono::seconds(seconds);
  return options;
}

}  // namespace tandem
