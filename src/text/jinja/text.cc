#include "text/jinja/text.h"

#include <algorithm>
#include <cstring>

#include "text/jinja/budget.h"
#include "text/utf8.h"

namespace tandem::jinja {

Origin Text::least_trusted(std::size_t begin, std::size_t end) const {
  Origin least = Origin::kTemplate;
  for (std::size_t i = begin; i < end; ++i) least = std::max(least, origin(i));
  return least;
}

void Text::check_room(std::size_t extra) const {
  if (extra > kMaxTextBytes - size()) fail("a text is longer than {} bytes", kMaxTextBytes);
}

void Text::append(std::string_view bytes, Origin origin) {
  check_room(bytes.size());
  bytes_ += bytes;
  origins_.append(bytes.size(), static_cast<char>(origin));
}

void Text::append(const Text& text, std::size_t begin, std::size_t end) {
  check_room(end - begin);
  bytes_.append(text.bytes_, begin, end - begin);
  origins_.append(text.origins_, begin, end - begin);
}

void Text::append_character(char32_t code, Origin origin) {
  std::string bytes;
  append_utf8(bytes, code);
  append(bytes, origin);
}

Text Text::slice(std::size_t begin, std::size_t end) const {
  Text part;
  part.append(*this, begin, end);
  return part;
}

std::size_t Text::find(std::string_view needle, std::size_t from) const {
  if (from > size()) return kNotFound;
  if (needle.empty()) return from;
  const void* found = memmem(bytes_.data() + from, size() - from, needle.data(), needle.size());
  return found == nullptr ? kNotFound : static_cast<const char*>(found) - bytes_.data();
}

}  // namespace tandem::jinja
