#include "checkpoint/hub/backoff.h"

#include <curl/curl.h>

#include <algorithm>
#include <charconv>
#include <ctime>
#include <thread>

#include "base/log.h"

namespace tandem {
namespace {

constexpr int kMaxRetries = 3;
constexpr int kMaxGuessedWaits = 8;  // a minute in all
constexpr std::chrono::milliseconds kFirstPause{250};

std::optional<std::uint32_t> leading_number(std::string_view text) {
  std::uint32_t value = 0;
  const auto error = std::from_chars(text.begin(), text.end(), value).ec;
  if (error == std::errc::result_out_of_range) return UINT32_MAX;
  return error == std::errc() ? std::optional(value) : std::nullopt;
}

// In a header such as `"api";r=0;t=55`.
std::optional<std::uint32_t> quota_parameter(std::string header, std::string_view name) {
  std::erase(header, ' ');
  const std::size_t found = header.find(name);
  if (found == std::string::npos) return std::nullopt;
  return leading_number(std::string_view(header).substr(found + name.size()));
}

}  // namespace

std::optional<std::chrono::seconds> wait_asked_by(const HubReply& reply) {
  using std::chrono::seconds;
  const std::string quota(reply.header("ratelimit"));
  if (const auto reset = quota_parameter(quota, ";t=");
      reset && quota_parameter(quota, ";r=") == 0U) {
    return seconds(*reset);
  }
  const std::string after(reply.header("retry-after"));
  if (const auto delay = leading_number(after)) return seconds(*delay);
  const std::time_t date = curl_getdate(after.c_str(), nullptr);
  if (date < 0) return std::nullopt;
  return seconds(std::max<std::time_t>(0, date - std::time(nullptr)));
}

void Backoff::wait_after(const TransientHubError& error) {
  const auto* busy = dynamic_cast<const BusyHubError*>(&error);
  if (busy != nullptr && patience_.count() > 0) return wait_out(*busy);
  if (failures_ == kMaxRetries) {
    throw HubError(fmt::format(
        "{}. Check the network and HF_ENDPOINT, then run again: downloads resume", error.what()));
  }
  std::this_thread::sleep_for(kFirstPause * (1 << failures_++));
}

void Backoff::wait_out(const BusyHubError& error) {
  const bool told = error.wait() > std::chrono::seconds(0);
  // The hub's figure is rounded down.
  const std::chrono::milliseconds pause =
      told ? *error.wait() + 2 * kFirstPause : kFirstPause * (1 << guessed_waits_++);
  waited_ += pause;
  if (waited_ > patience_ || guessed_waits_ > kMaxGuessedWaits) {
    throw HubError(fmt::format("{}. Run again {}: downloads resume", error.what(),
                               told ? fmt::format("in {} s", error.wait()->count()) : "later"));
  }
  log_warning("{}; trying again in {} s", error.what(), static_cast<double>(pause.count()) / 1000);
  std::this_thread::sleep_for(pause);
}

}  // namespace tandem
