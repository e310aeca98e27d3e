#include <array>
#include <ctime>

#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/printing.h"
#include "text/utf8.h"

namespace tandem::jinja {
namespace {

Value range(const Arguments& arguments, Budget& budget) {
  constexpr std::size_t kLongestRange = 100'000;  // as in Jinja's sandbox
  const bool has_start = arguments.positional.size() > 1;
  const std::int64_t stop = arguments.required(has_start ? 1 : 0, "stop").integer();
  const std::int64_t step = arguments.get(2, "step", std::int64_t{1}).integer();
  if (step == 0) fail("a range's step cannot be zero");
  List list;
  for (std::int64_t i = has_start ? arguments.positional[0].integer() : 0;
       step > 0 ? i < stop : i > stop;) {
    if (list.items.size() == kLongestRange) fail("a range has more than {} items", kLongestRange);
    budget.spend_steps(1);
    list.items.emplace_back(i);
    if (__builtin_add_overflow(i, step, &i)) break;
  }
  return list;
}

// Python's dict(): from a dict or from pairs, and then from named arguments.
Dict make_dict(const Arguments& arguments, Budget& budget) {
  Dict dict;
  const auto set = [&](const Value& key, const Value& value) {
    spend_on_entry(key, budget);
    dict.set(key, value);
  };
  budget.spend_steps(kStepsPerAllocation);
  for (const Value& source : arguments.positional) {
    const bool is_dict = source.dict() != nullptr;
    for (const Value& pair : is_dict ? pairs_of(source, budget) : items_of(source, budget)) {
      const std::vector<Value> parts = items_of(pair, budget);
      if (parts.size() != 2) pair.reject("a key and a value");
      set(parts[0], parts[1]);
    }
  }
  for (const auto& [key, value] : arguments.named.entries()) set(key, value);
  return dict;
}

Value strftime_now(const Arguments& arguments, Budget& budget) {
  const Text& format = arguments.required(0, "format").string();
  std::array<char, 1024> date{};
  budget.spend_bytes(format.size() + date.size());
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  const std::size_t size = std::strftime(date.data(), date.size(), format.str().c_str(), &local);
  return Text(to_valid_utf8({date.data(), size}), format.least_trusted(0, format.size()));
}

Value raise_exception(const Arguments& arguments, Budget& budget) {
  throw Error(to_str(arguments.required(0, "message"), budget).str());
}

}  // namespace

Dict make_globals(Budget& budget, std::deque<Dict>& namespaces) {
  Dict globals;
  const auto define = [&](std::string_view name, auto function) {
    const auto bound = [function, &budget](const Arguments& arguments) -> Value {
      return function(arguments, budget);
    };
    globals.set(name, Value(bound, Value()));
  };
  define("dict", make_dict);
  define("namespace", [&namespaces](const Arguments& arguments, Budget& left) {
    return Namespace{&namespaces.emplace_back(make_dict(arguments, left))};
  });
  define("raise_exception", raise_exception);
  define("range", range);
  define("strftime_now", strftime_now);
  return globals;
}

}  // namespace tandem::jinja
