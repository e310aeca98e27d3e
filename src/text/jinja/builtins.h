#pragma once

#include <deque>
#include <span>
#include <string_view>

#include "text/jinja/budget.h"
#include "text/jinja/value.h"

namespace tandem::jinja {

// One use of a filter, a test or a method on `self`.
struct Call {
  const Value& self;
  const Arguments& arguments;
  Budget& budget;
};

using Builtin = Value (*)(const Call& call);

struct NamedBuiltin {
  std::string_view name;
  Builtin builtin;
};

// These give null if there is none by that name.
inline Builtin find_builtin(std::span<const NamedBuiltin> table, std::string_view name) {
  for (const NamedBuiltin& entry : table) {
    if (entry.name == name) return entry.builtin;
  }
  return nullptr;
}
Builtin find_method(const Value& object, std::string_view name);
Builtin find_sequence_filter(std::string_view name);

// These throw an Error if there is none by that name.
Value apply_filter(std::string_view name, const Call& call);
bool apply_test(std::string_view name, const Call& call);

// The functions that every template can call. New namespaces are kept in `namespaces`.
Dict make_globals(Budget& budget, std::deque<Dict>& namespaces);

}  // namespace tandem::jinja
