#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "text/jinja/budget.h"
#include "text/jinja/value.h"

// Reaching into values. What is absent is undefined; reaching into the undefined is an error.
namespace tandem::jinja {

// `object.name`: a method if there is one, or else an item.
Value get_attribute(const Value& object, std::string_view name, Budget& budget);
// `object[key]`: an item if there is one, or else a method.
Value get_item(const Value& object, const Value& key, Budget& budget);
// Follows a path such as "function.name", as filters do for their `attribute`.
Value get_path(const Value& object, const Value& path, Budget& budget);
// `object[start:stop:step]`, where each may be None.
Value get_slice(const Value& object, const Value& start, const Value& stop, const Value& step,
                Budget& budget);
const Value* find_key(const Dict& dict, const Value& key, Budget& budget);
// Pays for adding `key` to a dict.
void spend_on_entry(const Value& key, Budget& budget);

bool is_iterable(const Value& value);
// What a for loop visits: a list's items, a dict's keys, a string's characters.
std::vector<Value> items_of(const Value& iterable, Budget& budget);
// A dict's (key, value) tuples.
std::vector<Value> pairs_of(const Value& dict, Budget& budget);
std::size_t length_of(const Value& iterable, Budget& budget);

}  // namespace tandem::jinja
