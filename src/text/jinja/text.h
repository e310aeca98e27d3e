#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace tandem::jinja {

// Who wrote a byte, from the most trusted to the least.
enum class Origin : char { kTemplate, kModel, kRequest };

// Valid UTF-8 that remembers the origin of each byte. Offsets count bytes.
class Text {
 public:
  static constexpr std::size_t kNotFound = std::string_view::npos;

  Text() = default;
  explicit Text(std::string_view bytes, Origin origin = Origin::kTemplate) {
    append(bytes, origin);
  }

  const std::string& str() const { return bytes_; }
  std::size_t size() const { return bytes_.size(); }
  bool empty() const { return bytes_.empty(); }
  Origin origin(std::size_t offset) const { return static_cast<Origin>(origins_[offset]); }
  Origin least_trusted(std::size_t begin, std::size_t end) const;

  // These throw an Error rather than pass kMaxTextBytes.
  void append(std::string_view bytes, Origin origin = Origin::kTemplate);
  void append(const Text& text) { append(text, 0, text.size()); }
  void append(const Text& text, std::size_t begin, std::size_t end);
  void append_character(char32_t code, Origin origin);

  Text slice(std::size_t begin, std::size_t end) const;
  // Takes linear time, whatever the needle.
  std::size_t find(std::string_view needle, std::size_t from = 0) const;

 private:
  void check_room(std::size_t extra) const;

  std::string bytes_;
  std::string origins_;
};

}  // namespace tandem::jinja
