#pragma once

#include <cstddef>

namespace tandem {

// Bytes of a message's content that Tandem wrote in the template's stead. Like the template's own
// text, and unlike the rest of the message, they may spell control tokens.
struct MarkupSpan {
  std::size_t message = 0;
  std::size_t begin = 0;
  std::size_t end = 0;
};

}  // namespace tandem
