#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tandem {

struct ExactnessPrompt {
  std::string text;
  bool sampled;  // with a seed; else greedy
};

// Of several lengths. The first is short, for a back end that is too slow for all.
std::vector<ExactnessPrompt> list_exactness_prompts();

// What a request gave.
struct Observation {
  std::string output;            // its tokens, or their text
  std::vector<double> logprobs;  // of them and their alternatives, in order

  bool operator==(const Observation&) const = default;
};

// Prints a row of hashes for each way of running the prompts, and compares it with the first row.
class Comparison {
 public:
  // `hashed` completes "Each hash covers a reply's".
  Comparison(std::string subject, std::string hashed, bool json);

  // `replies` may be those of only the first prompts. `evidence` shows that the way was taken.
  void add(std::string way, const std::vector<Observation>& replies, std::string evidence = "");
  void skip(std::string way, std::string reason) { add(std::move(way), {}, std::move(reason)); }
  // Throws FinishedWithFaults if any reply differs.
  void finish() const;

 private:
  struct Row {
    std::string way;
    std::string evidence;
    std::vector<std::string> hashes;
    int different = 0;
    int other_outputs = 0;
    double largest_difference = 0;  // of logprobs, where the output is the same
  };

  void print(const Row& row) const;
  void print_json() const;

  std::string subject_;
  std::string hashed_;
  bool json_;
  std::vector<Observation> reference_;
  std::vector<Row> rows_;
};

}  // namespace tandem
