#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tandem {

// The version, and a hash of the sources.
std::string_view release();
// That it was built from. Empty if that was no checkout.
std::string_view source_commit();

inline constexpr const char* kSecretVariable = "TANDEM_ENGINE_SECRET";
inline constexpr const char* kSecretKey = "tandem-secret";  // in a call's metadata
// As its only argument, it makes a rank end at once, to show that its host is in reach.
inline constexpr std::string_view kProbeArgument = "--probe";

// What a rank needs to know before it can be told anything.
struct RankArguments {
  double silence_limit = 10;  // in seconds; whoever is silent for longer is taken for dead
  bool local = true;          // all ranks are on the front's machine

  // Until rank 0 has met the others, and the front.
  double start_limit() const { return 20 + 2 * silence_limit; }
  double pulse_interval() const { return silence_limit / 8; }

  std::vector<std::string> words() const;
  // Throws if they were written by another release.
  static RankArguments parse(std::span<char* const> words);
};

}  // namespace tandem
