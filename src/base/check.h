#pragma once

#include <cstdio>
#include <cstdlib>

namespace tandem {

[[noreturn, gnu::cold]] inline void assertion_failed(const char* condition, const char* file,
                                                     int line) {
  std::fprintf(stderr, "error: a bug in Tandem: `%s` does not hold at %s:%d\n", condition, file,
               line);
  std::abort();
}

}  // namespace tandem

// States an invariant, in every build. Going on without it could serve one request another's
// cache, so the process ends. Input is never checked this way: that gets an Error.
#define TANDEM_ASSERT(...)                             \
  (__builtin_expect(static_cast<bool>(__VA_ARGS__), 1) \
       ? void()                                        \
       : ::tandem::assertion_failed(#__VA_ARGS__, __FILE_NAME__, __LINE__))
