#include "cli/exactness/comparison.h"

#include <fmt/ranges.h>

#include <cmath>
#include <cstdio>
#include <span>

#include "api/json_writer.h"
#include "base/log.h"
#include "base/sha256.h"
#include "cli/commands.h"

namespace tandem {
namespace {

std::string hash_of(const Observation& reply) {
  const Sha256 digest = sha256_of({reply.output,
                                   {reinterpret_cast<const char*>(reply.logprobs.data()),
                                    reply.logprobs.size() * sizeof(double)}});
  return fmt::format("{:02x}", fmt::join(std::span(digest).first(4), ""));
}

}  // namespace

std::vector<ExactnessPrompt> list_exactness_prompts() {
  std::string readings = "Summarize these readings.\n";
  for (int day = 1; day <= 12; ++day)
    readings +=
        fmt::format("Day {}: {} degrees, {} mm of rain.\n", day, 5 + day * 7 % 19, day * 11 % 13);
  return {{"Why is the sky blue?", false},
          {"Write a short story about a lighthouse keeper who finds a letter in a bottle.", true},
          {"Add type annotations and a docstring to this function.\n\ndef merge(left, right):\n    "
           "result = []\n"
           "    while left and right:\n        result.append((left if left[0] <= right[0] else "
           "right).pop(0))\n"
           "    return result + left + right\n",
           false},
          {"Übersetze ins Englische: Der Zug nach Köln fährt heute von Gleis sieben ab, etwa zehn "
           "Minuten später.",
           true},
          {readings, false}};
}

Comparison::Comparison(std::string subject, std::string hashed, bool json)
    : subject_(std::move(subject)), hashed_(std::move(hashed)), json_(json) {
  if (json_) return;
  fmt::print("{}\nA column is a request, and each hash covers a reply's {}.\n\n",
             printable(subject_), hashed_);
}

void Comparison::add(std::string way, const std::vector<Observation>& replies,
                     std::string evidence) {
  if (rows_.empty()) reference_ = replies;
  Row& row = rows_.emplace_back(Row{std::move(way), std::move(evidence)});
  for (std::size_t i = 0; i < replies.size(); ++i) {
    const Observation& reply = replies[i];
    const Observation& first = reference_[i];
    row.hashes.push_back(hash_of(reply));
    row.different += reply == first ? 0 : 1;
    row.other_outputs += reply.output == first.output ? 0 : 1;
    if (reply.output != first.output) continue;
    for (std::size_t at = 0; at < std::min(reply.logprobs.size(), first.logprobs.size()); ++at)
      row.largest_difference =
          std::max(row.largest_difference, std::abs(reply.logprobs[at] - first.logprobs[at]));
  }
  if (!json_) print(row);
}

void Comparison::print(const Row& row) const {
  std::string verdict = row.hashes.empty() ? "not run" : rows_.size() == 1 ? "" : "same";
  if (row.different > 0)
    verdict =
        fmt::format("DIFFERENT in {}, with other tokens in {}", row.different, row.other_outputs);
  if (row.largest_difference > 0)
    verdict += fmt::format(" and logprobs off by up to {:.2g}", row.largest_difference);
  if (!row.evidence.empty())
    verdict += fmt::format("{}({})", verdict.empty() ? "" : " ", printable(row.evidence));
  fmt::print("{:<14}{:<{}} {}\n", row.way, fmt::format("{}", fmt::join(row.hashes, " ")),
             9 * reference_.size(), verdict);
  std::fflush(stdout);
}

void Comparison::print_json() const {
  JsonWriter json;
  json.begin_object().key("subject").string(subject_).key("hashed").string(hashed_);
  json.key("ways").begin_array();
  for (const Row& row : rows_) {
    json.begin_object().key("way").string(row.way).key("evidence").string(row.evidence);
    json.key("hashes").begin_array();
    for (const std::string& hash : row.hashes) json.string(hash);
    json.end_array().key("different").integer(row.different);
    json.key("other_tokens").integer(row.other_outputs);
    json.key("largest_logprob_difference")
        .number(static_cast<float>(row.largest_difference))
        .end_object();
  }
  fmt::print("{}\n", json.end_array().end_object().text());
}

void Comparison::finish() const {
  if (json_) print_json();
  const auto run = std::ranges::count_if(rows_, [](const Row& row) { return !row.hashes.empty(); });
  const auto different =
      std::ranges::count_if(rows_, [](const Row& row) { return row.different > 0; });
  if (different > 0)
    throw FinishedWithFaults(fmt::format(
        "{} of the {} other ways gave other replies than the first", different, run - 1));
  if (!json_) fmt::print("\nAll {} ways gave the same replies.\n", run);
}

}  // namespace tandem
