#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>

#include "base/json.h"
#include "grammar/budget.h"

namespace tandem::grammar {

// Finds what `$ref` means within one document. Nothing is ever fetched.
class References {
 public:
  // `draft` is 4, 6, 7, 2019 or 2020.
  References(const Json& root, int draft, Budget& budget);

  // Null if it leads nowhere, or if it is dynamic and could lead to several places.
  const Json* resolve(const Json& from, const std::string& reference, bool is_dynamic);

 private:
  void index(const Json& schema, const std::string* base);
  const Json* find(const std::string& resource, const std::string& fragment);

  const Json& root_;
  int draft_;
  Budget& budget_;
  std::map<std::string, const Json*> targets_;  // by URI, perhaps with an anchor
  std::map<const Json*, const std::string*> bases_;
  std::map<std::string, std::set<const Json*>> dynamic_anchors_;  // a recursive one has no name
};

}  // namespace tandem::grammar
