#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace tandem {

std::string host_name();

// What this process may use of the machine. `root` is where /proc and /sys are found.

// One thread for each of `cores`, within the control group's CPU quota rounded down.
int compute_threads(int cores, const std::filesystem::path& root = "/");
// Bytes that can be used without swapping, or passing a limit of the control group or the process.
std::int64_t available_memory(const std::filesystem::path& root = "/");

}  // namespace tandem
