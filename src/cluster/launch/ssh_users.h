#pragma once

// Open MPI 4.1 takes USER@HOST only from a host file, where it cannot keep the order of ranks. So
// mpirun gets bare names, and ssh a configuration with their users.

#include <filesystem>

namespace tandem {

// From the front: USER@HOST for each host that has a user, joined by commas.
inline constexpr const char* kLoginsVariable = "TANDEM_LOGINS";

// Writes the configuration into the folder, and names it in this process's environment.
void pass_users_to_ssh(const std::filesystem::path& folder);

}  // namespace tandem
