#pragma once

#include <cstdint>
#include <random>
#include <vector>

namespace tandem {

// Seeded choices for property tests.
class Draws {
 public:
  explicit Draws(std::uint64_t seed) : bits_(seed) {}

  int between(int lowest, int highest) {
    return lowest + static_cast<int>(bits_() % (highest - lowest + 1));
  }
  bool one_in(int count) { return between(1, count) == 1; }
  template <typename T>
  T one_of(std::initializer_list<T> values) {
    return values.begin()[between(0, static_cast<int>(values.size()) - 1)];
  }
  std::uint64_t bits() { return bits_(); }

  std::vector<int> integers(int count, int limit) {
    std::vector<int> values(count);
    for (int& value : values) value = between(0, limit - 1);
    return values;
  }
  std::vector<float> normals(int count, float deviation = 1) {
    std::normal_distribution<float> normal(0, deviation);
    std::vector<float> values(count);
    for (float& value : values) value = normal(bits_);
    return values;
  }

 private:
  std::mt19937_64 bits_;
};

}  // namespace tandem
