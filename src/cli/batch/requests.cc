#include "cli/batch/requests.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <span>
#include <unordered_map>

#include "api/json_reader.h"
#include "base/byte_order_mark.h"
#include "base/file.h"
#include "base/log.h"
#include "base/sha256.h"

namespace tandem {
namespace {

std::string make_batch_id(std::initializer_list<std::string_view> parts) {
  const Sha256 digest = sha256_of(parts);
  return fmt::format("{}{:02x}", kBatchIdPrefix, fmt::join(std::span(digest).first(12), ""));
}

}  // namespace

BatchRequests::BatchRequests(std::string path, BatchModel model)
    : path_(std::move(path)), model_(std::move(model)) {
  if (!std::filesystem::is_regular_file(path_))
    fail("{} must be a file, since it is read twice", printable(path_));
  file_.open(path_, std::ios::binary);
  if (!file_) fail("cannot open {}: {}", printable(path_), last_system_error());
  std::unordered_map<std::string, std::int64_t> taken;  // each custom_id's line
  std::int64_t offset = 0;
  std::int64_t number = 0;
  for (std::string text; std::getline(file_, text); offset += std::ssize(text) + 1) {
    BatchLine line{++number, offset};
    if (number == 1 && (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")))
      fail("{} is in UTF-16. Save it as UTF-8", printable(path_));
    if (without_byte_order_mark(text).find_first_not_of(" \t\r") == text.npos) continue;
    try {
      parse(text, line);
      if (const auto [first, is_new] = taken.try_emplace(line.custom_id, number); !is_new)
        fail("its custom_id is that of line {}", first->second);
    } catch (const Error& error) {
      line.fault = error.what();
      line.id = make_batch_id({std::to_string(number)});
    }
    lines_.push_back(std::move(line));
  }
  if (file_.bad()) fail("cannot read {}: {}", printable(path_), last_system_error());
  if (lines_.empty()) fail("{} is empty", printable(path_));
  if (taken.empty()) {
    fail(
        "no line of {} is a request. Line {}: {}. Each needs custom_id, url and body, as one JSON "
        "object",
        printable(path_), lines_.front().number, lines_.front().fault);
  }
}

HttpRequest BatchRequests::request_of(const BatchLine& line) {
  file_.clear();
  std::string text;
  std::getline(file_.seekg(line.offset), text);
  BatchLine now;
  try {
    HttpRequest request = parse(std::move(text), now);
    if (now.id == line.id) return request;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it was a request before
  }
  fail("{} has changed while the batch ran. Run it again", printable(path_));
}

HttpRequest BatchRequests::parse(std::string text, BatchLine& line) const {
  const JsonDocument document(without_byte_order_mark(std::move(text)));
  const JsonField root = document.root();
  line.custom_id = root["custom_id"].string();
  if (line.custom_id.empty()) root["custom_id"].refuse("must not be empty");
  if (root["method"] && root["method"].string() != "POST") root["method"].refuse("must be POST");
  const std::string& url = root["url"].string();
  if (!root["body"] || !root["body"].json()->is_object()) root["body"].refuse("must be an object");
  Json body = *root["body"].json();
  const JsonField named = root["body"]["model"];
  if (named) line.model = named.string();
  if (!model_.name.empty() && std::ranges::count(model_.adapters, line.model) == 0)
    body["model"] = line.model = model_.name;
  if (line.model.empty()) named.refuse("must name a model, unless --model does");
  // Whatever the order of the keys and the spaces between them were.
  line.id = make_batch_id({line.custom_id, url, nlohmann::json(body).dump(), model_.settings});
  return {.method = "POST", .path = url, .body = body.dump()};
}

}  // namespace tandem
