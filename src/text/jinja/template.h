#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "text/jinja/budget.h"
#include "text/jinja/value.h"

namespace tandem::jinja {

struct Statement;

// A Jinja template, in the environment that transformers gives chat templates. Its errors start
// with the line. Any number of threads may render one.
class Template {
 public:
  explicit Template(std::string_view source);

  Text render(const Dict& variables, Budget budget = Budget()) const;

 private:
  std::shared_ptr<const std::vector<Statement>> statements_;
};

}  // namespace tandem::jinja
