#pragma once

// Whatever state the job is in, its processes reach the front through mpirun's output.

#include <string_view>

namespace tandem {

// Followed by the writer (a rank's number, or kLauncher), the level and the message. An error is
// the last that a process says.
inline constexpr std::string_view kLogLine = "@tandem-log ";
inline constexpr std::string_view kLauncher = "launcher";
// Followed by the release, in answer to a probe.
inline constexpr std::string_view kReleaseLine = "@tandem-release ";
// Followed by rank 0's endpoint: "unix:PATH", or "HOSTNAME:PORT".
inline constexpr std::string_view kEndpointLine = "@tandem-endpoint ";

}  // namespace tandem
