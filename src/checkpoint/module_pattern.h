#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace tandem {

// A key of PEFT's rank_pattern or alpha_pattern: a regular expression for the end of a module's
// name. Both functions throw for one that cannot be read, or that takes too long.
class ModulePattern {
 public:
  explicit ModulePattern(const std::string& key);

  bool matches(std::string_view module) const;

 private:
  std::string key_;
  std::shared_ptr<void> code_;
};

}  // namespace tandem
