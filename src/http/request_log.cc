#include "http/request_log.h"

#include <algorithm>
#include <cctype>

namespace tandem {
namespace {

constexpr std::size_t kMaxIdBytes = 128;
constexpr std::size_t kMaxLoggedBytes = 300;
constexpr double kClientLeft = 499;  // as in nginx

std::string choose_id(std::string_view offered, std::uint64_t own) {
  const bool plain = std::ranges::all_of(offered, [](unsigned char byte) {
    return std::isalnum(byte) != 0 || byte == '-' || byte == '_' || byte == '.' || byte == ':';
  });
  if (plain && !offered.empty() && offered.size() <= kMaxIdBytes) return std::string(offered);
  return fmt::format("req_{:016x}", own);
}

std::string cut_for_log(std::string_view text) {
  return std::string(text.substr(0, kMaxLoggedBytes)) +
         (text.size() > kMaxLoggedBytes ? "..." : "");
}

}  // namespace

RequestLog::RequestLog(std::string_view method, std::string_view path, std::string_view offered_id,
                       std::uint64_t own_id)
    : id_(choose_id(offered_id, own_id)), method_(cut_for_log(method)), path_(cut_for_log(path)) {}

RequestLog::~RequestLog() {
  if (muted_) return;
  const bool has_prompt = !summary_.empty();
  if (!has_prompt) summary_.push_back({"total_ms", 1000 * (steady_seconds() - arrival_)});
  std::vector<LogField> fields = {{"route", path_}};
  fields.insert(fields.end(), summary_.begin(), summary_.end());
  fields.insert(
      fields.end(),
      {{"method", method_}, {"status", status_ == 0 ? kClientLeft : status_}, {"id", id_}});
  if (!reason_.empty()) fields.push_back({"reason", reason_});
  log_event(has_prompt ? "request" : "http", fields);
}

void RequestLog::set_status(int status) {
  const std::scoped_lock lock(mutex_);
  if (status_ == 0) status_ = status;
}

void RequestLog::set_reason(std::string_view reason) {
  const std::scoped_lock lock(mutex_);
  if (reason_.empty()) reason_ = cut_for_log(reason);
}

void RequestLog::mute() {
  const std::scoped_lock lock(mutex_);
  muted_ = true;
}

void RequestLog::set_summary(std::vector<LogField> fields) {
  const std::scoped_lock lock(mutex_);
  if (summary_.empty()) summary_ = std::move(fields);
}

}  // namespace tandem
