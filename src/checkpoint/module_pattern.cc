#include "checkpoint/module_pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/error.h"

namespace tandem {

ModulePattern::ModulePattern(const std::string& key) : key_(key) {
  const std::string pattern = fmt::format(R"((*LIMIT_MATCH=100000)^(.*\.)?({})$)", key);
  int error = 0;
  PCRE2_SIZE offset = 0;
  code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.data()), pattern.size(), 0, &error,
                            &offset, nullptr),
              pcre2_code_free);
  if (!code_) fail("the pattern '{}' is no regular expression", key);
}

bool ModulePattern::matches(std::string_view module) const {
  const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> data(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  const int status = pcre2_match(static_cast<pcre2_code*>(code_.get()),
                                 reinterpret_cast<PCRE2_SPTR>(module.data()), module.size(), 0, 0,
                                 data.get(), nullptr);
  if (status < PCRE2_ERROR_NOMATCH) fail("the pattern '{}' takes too long to match", key_);
  return status >= 0;
}

}  // namespace tandem
