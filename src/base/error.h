#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

namespace tandem {

// A failure that the user can act on. Its message gives the cause and, if there is one, the remedy.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace tandem
