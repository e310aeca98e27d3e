#pragma once

#include <span>
#include <string_view>

namespace tandem {

// A flag of vLLM or llama.cpp, and what Tandem makes of it.
struct Habit {
  enum Values { kNone, kOne, kMany, kOnOrOff };  // the last may have none
  enum Meaning {
    kSame,        // as the flag `text`
    kCount,       // likewise, but 0, -1 and auto leave the default, and 8k is 8,000 and 8K 8,192
    kList,        // likewise, for each of its values, which may have commas or be a JSON array
    kModel,       // it names the model
    kHubFile,     // or a file in the model's repository
    kPositional,  // it gives the first positional, if that is called `text`
    kCacheType,   // of keys or of values
    kGpuLayers,
    kNeedless,  // for the reason `text`
    kMissing,   // `text` says what to do instead
  };

  std::string_view names;  // with spaces between them
  Values values;
  Meaning meaning;
  std::string_view text;
  std::string_view idle_values;  // which ask for what Tandem does anyway; with spaces between them
};

// A value that one of Tandem's own flags takes elsewhere.
struct ValueHabit {
  std::string_view flag;
  std::string_view given;
  std::string_view meant;  // if empty, the default
};

std::span<const Habit> list_habits();
std::span<const ValueHabit> list_value_habits();

}  // namespace tandem
