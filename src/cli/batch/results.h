#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <unordered_set>
#include <vector>

#include "base/file.h"
#include "cli/batch/requests.h"

namespace tandem {

// A batch's file of results, which is all the state that resuming needs. It is locked while this
// object lives.
class BatchResults {
 public:
  // Keeps the successes of an earlier run, and drops its failures and any half-written line, so
  // that those run again. Throws, and changes nothing, if the file holds anything else.
  BatchResults(const std::filesystem::path& path, const std::vector<BatchLine>& lines);

  bool has(const BatchLine& line) const { return kept_.contains(line.id); }
  void add(const BatchLine& line, const HttpResponse& response);
  // Says so, once for each model, if it has replied under another system_fingerprint in an earlier
  // run. That covers what only the loaded model knows, and so no line's id.
  std::optional<std::string> describe_change(const BatchLine& line, const HttpResponse& response);
  // For a line that cannot be sent.
  void add_fault(const BatchLine& line, std::string_view cause);
  // Waits until all is on the disk.
  void sync() const;

 private:
  // Gives whether to keep each line.
  std::vector<bool> read_earlier(const std::vector<BatchLine>& lines);
  void rewrite(const std::vector<bool>& keep);
  void append(std::string line) const;

  std::filesystem::path path_;
  std::optional<FileDescriptor> file_;
  std::unordered_set<std::string> kept_;
  std::map<std::string, std::set<std::string>> earlier_fingerprints_;  // by model
};

}  // namespace tandem
