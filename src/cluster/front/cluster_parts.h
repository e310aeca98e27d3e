#pragma once

// What ranks need beyond `tandem` itself. A build, or a machine, may lack it.

#include <memory>
#include <string>
#include <vector>

#include "cluster/frame_call.h"

namespace tandem {

// Where execvp looks if PATH is not set.
inline constexpr const char* kUsualPath = "/bin:/usr/bin";

bool is_built_for_ranks();
bool has_mpirun();
// Throws an Error that says what to install.
void require_cluster_parts();

// The path of a program that lies beside this one.
std::string helper_program(const char* name);
// Loads gRPC, which then stays, since it has threads of its own.
std::unique_ptr<FrameCall> open_frame_call(const std::vector<std::string>& targets,
                                           const std::string& secret);

}  // namespace tandem
