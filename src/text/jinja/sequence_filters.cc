// The filters that go through a list, a dict or a string.
#include <algorithm>
#include <array>
#include <list>

#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace tandem::jinja {
namespace {

std::vector<Value> self_items(const Call& call) { return items_of(call.self, call.budget); }

// `map` and `select` take any false value, None included, as empty.
std::vector<Value> self_items_if_true(const Call& call) {
  return call.self.truthy() ? self_items(call) : std::vector<Value>();
}

Value generator(std::vector<Value> items) { return List{std::move(items), List::Kind::kGenerator}; }

// The arguments from `position` on, for the filter or test that is named before them.
Arguments arguments_from(const Call& call, std::size_t position) {
  const std::vector<Value>& all = call.arguments.positional;
  return {{all.begin() + std::min(position, all.size()), all.end()}, call.arguments.named};
}

Value pick(const Value& item, const Value* attribute, Budget& budget) {
  return attribute != nullptr ? get_path(item, *attribute, budget) : item;
}

// What an item is sorted or told apart by.
struct KeyOf {
  bool case_sensitive;
  const Value* attribute;
  Budget& budget;

  Value operator()(const Value& item) const {
    Value key = pick(item, attribute, budget);
    if (case_sensitive || key.text() == nullptr) return key;
    return change_case(*key.text(), Case::kLower, budget);
  }
};

KeyOf key_from_arguments(const Call& call, std::size_t position) {
  return {call.arguments.flag(position, "case_sensitive"),
          call.arguments.unless_none(position + 1, "attribute"), call.budget};
}

Value sorted(const std::vector<Value>& items, const KeyOf& key_of, bool reverse) {
  // A list's sort is stable, and stays in bounds even if a NaN makes the order inconsistent.
  std::list<Dict::Entry> keyed;
  for (const Value& item : items) keyed.emplace_back(key_of(item), item);
  keyed.sort([&](const Dict::Entry& a, const Dict::Entry& b) {
    return is_less((reverse ? b : a).first, (reverse ? a : b).first, key_of.budget);
  });
  List result;
  for (const auto& [key, item] : keyed) result.items.push_back(item);
  return result;
}

Value sort(const Call& call) {
  return sorted(self_items(call), key_from_arguments(call, 1), call.arguments.flag(0, "reverse"));
}

Value dictsort(const Call& call) {
  const bool by_value = call.arguments.get(1, "by", Text("key")).string().str() == "value";
  const Value position = Value::of_size(by_value ? 1 : 0);
  const KeyOf key_of{call.arguments.flag(0, "case_sensitive"), &position, call.budget};
  return sorted(pairs_of(call.self, call.budget), key_of, call.arguments.flag(2, "reverse"));
}

template <Operator kBetter>
Value extreme(const Call& call) {
  const KeyOf key_of = key_from_arguments(call, 0);
  const std::vector<Value> items = self_items(call);
  Value best = items.empty() ? Value() : items.front();
  for (const Value& item : items) {
    if (operate(kBetter, key_of(item), key_of(best), call.budget).truthy()) best = item;
  }
  return best;
}

Value unique(const Call& call) {
  const KeyOf key_of = key_from_arguments(call, 0);
  Dict seen;
  std::vector<Value> kept;
  for (const Value& item : self_items(call)) {
    const Value key = key_of(item);
    if (find_key(seen, key, call.budget) != nullptr) continue;
    spend_on_entry(key, call.budget);
    seen.set(key, true);
    kept.push_back(item);
  }
  return generator(std::move(kept));
}

Value length(const Call& call) { return Value::of_size(length_of(call.self, call.budget)); }
Value list(const Call& call) { return List{self_items(call)}; }

template <std::int64_t kIndex>
Value end_item(const Call& call) {
  const bool indexable = call.self.list() != nullptr || call.self.text() != nullptr;
  return get_item(indexable ? call.self : list(call), kIndex, call.budget);
}

Value reverse(const Call& call) {
  const Value sequence = call.self.text() != nullptr ? call.self : generator(self_items(call));
  return get_slice(sequence, None{}, None{}, std::int64_t{-1}, call.budget);
}

Value items(const Call& call) {
  if (call.self.is<Undefined>()) return generator({});
  return generator(pairs_of(call.self, call.budget));
}

Value join(const Call& call) {
  const Value separator = call.arguments.get(0, "d", Text());
  const Value* attribute = call.arguments.unless_none(1, "attribute");
  const std::vector<Value> parts = self_items(call);
  Text out;
  for (const Value& part : parts) {
    if (&part != parts.data()) append_str(out, separator, call.budget);
    append_str(out, pick(part, attribute, call.budget), call.budget);
  }
  return out;
}

Value sum(const Call& call) {
  const Value* attribute = call.arguments.unless_none(0, "attribute");
  Value total = call.arguments.get(1, "start", std::int64_t{0});
  for (const Value& item : self_items(call)) {
    total = operate(Operator::kAdd, total, pick(item, attribute, call.budget), call.budget);
  }
  return total;
}

Value map(const Call& call) {
  std::vector<Value> results = self_items_if_true(call);
  if (call.arguments.positional.empty()) {
    const Value* fallback = call.arguments.unless_none(1, "default");
    for (Value& item : results) {
      item = get_path(item, call.arguments.required(0, "attribute"), call.budget);
      if (item.is<Undefined>() && fallback != nullptr) item = *fallback;
    }
    return generator(std::move(results));
  }
  const std::string& filter = call.arguments.positional[0].string().str();
  // This would recurse once for each argument, with no bound on the depth.
  if (filter == "map") fail("map cannot apply itself");
  const Arguments arguments = arguments_from(call, 1);
  for (Value& item : results) item = apply_filter(filter, {item, arguments, call.budget});
  return generator(std::move(results));
}

template <bool kKeepIf, bool kByAttribute>
Value select(const Call& call) {
  const Value* attribute = kByAttribute ? &call.arguments.required(0, "attribute") : nullptr;
  const std::size_t test_position = kByAttribute ? 1 : 0;
  const Value* test = call.arguments.find(test_position, "test");
  const Arguments arguments = arguments_from(call, test_position + 1);
  std::vector<Value> kept;
  for (const Value& item : self_items_if_true(call)) {
    const Value tested = pick(item, attribute, call.budget);
    const bool passes = test != nullptr
                            ? apply_test(test->string().str(), {tested, arguments, call.budget})
                            : tested.truthy();
    if (passes == kKeepIf) kept.push_back(item);
  }
  return generator(std::move(kept));
}

constexpr auto kSequenceFilters = std::to_array<NamedBuiltin>({
    {"count", length},
    {"dictsort", dictsort},
    {"first", end_item<0>},
    {"items", items},
    {"join", join},
    {"last", end_item<-1>},
    {"length", length},
    {"list", list},
    {"map", map},
    {"max", extreme<Operator::kGreater>},
    {"min", extreme<Operator::kLess>},
    {"reject", select<false, false>},
    {"rejectattr", select<false, true>},
    {"reverse", reverse},
    {"select", select<true, false>},
    {"selectattr", select<true, true>},
    {"sort", sort},
    {"sum", sum},
    {"unique", unique},
});

}  // namespace

Builtin find_sequence_filter(std::string_view name) { return find_builtin(kSequenceFilters, name); }

}  // namespace tandem::jinja
