#include "cli/batch/results.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <nlohmann/json.hpp>
#include <unordered_map>

#include "api/json_writer.h"
#include "base/error.h"
#include "base/log.h"

namespace tandem {
namespace {

namespace fs = std::filesystem;

FileDescriptor open_locked(const fs::path& path, int flags) {
  FileDescriptor file(path, O_WRONLY | O_APPEND | O_CREAT | flags);
  // Another run may also have replaced the file between the two calls.
  if ((::flock(file.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) || !file.is_at(path))
    fail("another batch is writing {}. Wait for it, or give another --out",
         printable(path.string()));
  return file;
}

JsonWriter begin_result(const BatchLine& line) {
  JsonWriter json;
  json.begin_object().key("id").string(line.id).key("custom_id").string_or_null(line.custom_id);
  return json;
}

// After a power cut, zeros may stand for what was not yet on the disk.
bool starts_like_result(std::string_view text, bool follows_results) {
  const std::string start = fmt::format(R"({{"id":"{})", kBatchIdPrefix);
  const std::size_t zero = text.find('\0');
  const bool torn = follows_results || text.find_first_not_of('\0', zero) == text.npos;
  return start.starts_with(text.substr(0, torn ? std::min(start.size(), zero) : start.size()));
}

// Empty for the routes that have none.
std::string fingerprint_in(const nlohmann::json& body) {
  const auto found = body.find("system_fingerprint");
  return found != body.end() && found->is_string() ? found->get<std::string>() : "";
}

fs::path find_results_file(const fs::path& path) {
  if (path.empty() || (fs::exists(path) && !fs::is_regular_file(path)))
    fail("--out must be a file, from which the batch can resume");
  return fs::weakly_canonical(fs::absolute(path));
}

}  // namespace

BatchResults::BatchResults(const fs::path& path, const std::vector<BatchLine>& lines)
    : path_(find_results_file(path)) {
  file_.emplace(open_locked(path_, 0));
  const std::vector<bool> keep = read_earlier(lines);
  if (std::ranges::count(keep, false) > 0) rewrite(keep);
}

std::vector<bool> BatchResults::read_earlier(const std::vector<BatchLine>& lines) {
  std::unordered_map<std::string_view, const BatchLine*> asked;
  for (const BatchLine& line : lines) asked.emplace(line.id, &line);
  std::vector<bool> keep;
  std::ifstream earlier(path_, std::ios::binary);
  for (std::string text; std::getline(earlier, text);) {
    const auto refuse = [&](std::string_view what) {
      fail("line {} of {} is {}. Give another --out, or delete that", keep.size() + 1,
           printable(path_.string()), what);
    };
    if (!starts_like_result(text, !kept_.empty())) refuse("not a result as Tandem writes them");
    const nlohmann::json result = nlohmann::json::parse(text, nullptr, false);
    const bool succeeded =
        !earlier.eof() && result.is_object() &&
        result.value(nlohmann::json::json_pointer("/response/status_code"), 0) == 200;
    const std::string id = succeeded ? result.value("id", "") : "";
    if (succeeded && !asked.contains(id))
      refuse("the result of another request, or from another model or other flags");
    keep.push_back(succeeded && kept_.insert(id).second);
    if (!keep.back() || !result["response"].contains("body")) continue;
    if (std::string fingerprint = fingerprint_in(result["response"]["body"]); !fingerprint.empty())
      earlier_fingerprints_[asked[id]->model].insert(std::move(fingerprint));
  }
  if (!earlier.eof()) fail("cannot read {}: {}", printable(path_.string()), last_system_error());
  return keep;
}

// Beside the file, so that a kill leaves either the old one or the new one.
void BatchResults::rewrite(const std::vector<bool>& keep) {
  const fs::path scratch = path_.string() + ".tandem-part";
  const FileDescriptor still_locked = std::move(*file_);
  file_.emplace(open_locked(scratch, O_TRUNC | O_NOFOLLOW));
  fs::permissions(scratch, fs::status(path_).permissions());
  std::ifstream earlier(path_, std::ios::binary);
  std::string text;
  for (const bool kept : keep) {
    if (!std::getline(earlier, text)) fail("cannot read {} again", printable(path_.string()));
    if (kept) append(text);
  }
  sync();
  fs::rename(scratch, path_);
}

void BatchResults::add(const BatchLine& line, const HttpResponse& response) {
  JsonWriter json = begin_result(line);
  json.key("response").begin_object().key("status_code").integer(response.status);
  json.key("request_id").string("req_" + line.id.substr(kBatchIdPrefix.size())).key("body");
  response.content_type.starts_with("application/json") ? json.json(response.body)
                                                        : json.string(response.body);
  append(json.end_object().key("error").null().end_object().text());
}

std::optional<std::string> BatchResults::describe_change(const BatchLine& line,
                                                         const HttpResponse& response) {
  if (!earlier_fingerprints_.contains(line.model)) return std::nullopt;
  const std::string now = fingerprint_in(nlohmann::json::parse(response.body, nullptr, false));
  if (now.empty()) return std::nullopt;
  std::set<std::string> others = std::move(earlier_fingerprints_.extract(line.model).mapped());
  others.erase(now);
  if (others.empty()) return std::nullopt;
  return fmt::format(
      "the model, its options or the release has changed since the earlier results of {}: their "
      "system_fingerprint is {}, and now it is {}. For results that are all alike, give another "
      "--out",
      line.model, *others.begin(), now);
}

void BatchResults::add_fault(const BatchLine& line, std::string_view cause) {
  JsonWriter json = begin_result(line);
  json.key("response").null().key("error").begin_object().key("code").string("invalid_request");
  json.key("message").string(cause).key("line").integer(line.number);
  append(json.end_object().end_object().text());
}

void BatchResults::append(std::string line) const {
  line += '\n';
  for (std::string_view rest = line; !rest.empty();) {
    const ssize_t written = ::write(file_->get(), rest.data(), rest.size());
    if (written < 0)
      fail("cannot write {}: {}. Make room, and run the batch again to resume",
           printable(path_.string()), last_system_error());
    rest.remove_prefix(written);
  }
}

void BatchResults::sync() const {
  if (::fdatasync(file_->get()) != 0)
    fail("cannot write {}: {}", printable(path_.string()), last_system_error());
}

}  // namespace tandem
