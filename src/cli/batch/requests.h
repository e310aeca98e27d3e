#pragma once

#include <cstdint>
#include <fstream>
#include <string>
#include <vector>

#include "http/message.h"

namespace tandem {

// A line of a batch, without its body.
struct BatchLine {
  std::int64_t number = 0;  // from 1
  std::int64_t offset = 0;
  std::string id;  // of its result. It follows from what the line asks, not from where it stands.
  std::string custom_id;
  std::string model;
  std::string fault;  // why it is no request
};

// What the command line says about the model.
struct BatchModel {
  std::string name;  // if there is one, it replaces each line's own that is no adapter's
  std::vector<std::string> adapters;
  std::string settings;  // all else that changes replies
};

// A file in OpenAI's batch format. Only one line's body is in memory at a time.
class BatchRequests {
 public:
  BatchRequests(std::string path, BatchModel model);

  const std::vector<BatchLine>& lines() const { return lines_; }
  // Throws an Error if the line has changed meanwhile.
  HttpRequest request_of(const BatchLine& line);

 private:
  // Fills in `line`, as far as it gets.
  HttpRequest parse(std::string text, BatchLine& line) const;

  std::string path_;
  BatchModel model_;
  std::ifstream file_;
  std::vector<BatchLine> lines_;
};

// The number is the version of how the rest is made.
inline constexpr std::string_view kBatchIdPrefix = "batch_req_v1_";

}  // namespace tandem
