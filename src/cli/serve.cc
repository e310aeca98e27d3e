#include "api/serve.h"

#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <sstream>

#include "base/byte_order_mark.h"
#include "base/file.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/served_models.h"

namespace tandem {
namespace {

// An empty key is an error: an unset shell variable must not leave the server open.
std::vector<std::string> checked_keys(std::vector<std::string> keys, std::string_view source) {
  if (keys.empty() || std::ranges::any_of(keys, &std::string::empty)) {
    fail("the key is empty in {}. Give one, or leave that out", source);
  }
  for (const std::string& key : keys) {
    if (std::ranges::any_of(key, [](unsigned char byte) { return byte < ' ' || byte > '~'; })) {
      fail("the key in {} must be one line of ASCII, as a header carries it", source);
    }
  }
  return keys;
}

// As editors save it: perhaps with a byte order mark, and with blanks around the lines.
std::vector<std::string> read_key_file(const std::filesystem::path& path) {
  constexpr const char* kBlank = " \t\r";
  std::vector<std::string> keys;
  std::istringstream lines(without_byte_order_mark(read_file(path)));
  for (std::string line; std::getline(lines, line);) {
    line.erase(line.find_last_not_of(kBlank) + 1).erase(0, line.find_first_not_of(kBlank));
    if (!line.empty()) keys.push_back(line);
  }
  return keys;
}

std::vector<std::string> find_api_keys(const ServeFlags& flags) {
  if (!flags.api_keys.empty()) return checked_keys(flags.api_keys, "--api-key");
  if (flags.api_key_file) return checked_keys(read_key_file(*flags.api_key_file), "--api-key-file");
  for (const char* name : {"TANDEM_API_KEY", "API_KEY"}) {
    if (const char* key = std::getenv(name)) return checked_keys({key}, name);
  }
  return {};
}

// The usual soft limit of 1,024 descriptors is below the limit on open requests.
void allow_many_connections() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = std::max(limit.rlim_cur, std::min<rlim_t>(limit.rlim_max, 1 << 16));
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

void run_serve(const ModelFlags& model, const ServeFlags& flags) {
  allow_many_connections();
  std::signal(SIGPIPE, SIG_IGN);  // the log's reader may go away
  ApiOptions options{
      .api_keys = find_api_keys(flags), .http = flags.http, .logs_polls = flags.log_polls};
  if (flags.tls_certificate)
    options.http.tls.emplace(*flags.tls_certificate,
                             flags.tls_key.value_or(*flags.tls_certificate));
  ApiServer server(HttpListener(flags.host, flags.port), options);
  const std::unique_ptr<ModelRegistry> models = open_models(model, flags);
  server.serve(*models, flags.limits);
  server.wait();
}

}  // namespace tandem
