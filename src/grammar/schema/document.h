#pragma once

#include <deque>
#include <map>
#include <memory>
#include <string>

#include "grammar/schema/schema.h"

namespace tandem::grammar {

// A JSON schema of draft 4 to 2020-12, and all that it refers to.
class SchemaDocument {
 public:
  // Throws a FieldError that names the part of `param` that is malformed, or that refers to another
  // document. If `lenient`, such a keyword is left out instead.
  SchemaDocument(std::shared_ptr<const Json> json, const std::string& param, bool lenient,
                 const DfaLimits& limits);

  const Schema& root() const { return schemas_.front(); }

  std::size_t bytes() const { return bytes_; }

 private:
  class Reader;

  std::shared_ptr<const Json> json_;
  std::deque<Schema> schemas_;
  std::map<std::string_view, Pattern> patterns_;
  std::size_t bytes_ = 0;
};

}  // namespace tandem::grammar
