#include "cluster/front/cluster_parts.h"

#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <sstream>

#include "base/error.h"
#include "base/file.h"

namespace tandem {
namespace {

constexpr const char* kGrpcLibrary = "libtandem-grpc.so";

}  // namespace

bool is_built_for_ranks() { return std::filesystem::exists(beside_program(kGrpcLibrary)); }

bool has_mpirun() {
  const char* path = std::getenv("PATH");
  std::istringstream folders(path != nullptr ? path : kUsualPath);
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (::access((std::filesystem::path(folder) / "mpirun").c_str(), X_OK) == 0) return true;
  }
  return false;
}

void require_cluster_parts() {
  if (!is_built_for_ranks()) {
    fail(
        "this Tandem was built without ranks. Install a released package, or build it again with "
        "the development files of Open MPI and gRPC");
  }
  if (!has_mpirun()) {
    fail(
        "ranks need mpirun, which is not on the PATH. Install Open MPI 4.1 or 5; on Debian and "
        "Ubuntu, that is `apt install openmpi-bin`");
  }
}

std::string helper_program(const char* name) {
  const std::filesystem::path program = beside_program(name);
  if (::access(program.c_str(), X_OK) == 0) return program;
  fail("{} is missing from {}. Build or install all of Tandem", name,
       program.parent_path().string());
}

std::unique_ptr<FrameCall> open_frame_call(const std::vector<std::string>& targets,
                                           const std::string& secret) {
  void* library = ::dlopen(beside_program(kGrpcLibrary).c_str(), RTLD_NOW | RTLD_LOCAL);
  void* open = library != nullptr ? ::dlsym(library, "tandem_open_frame_call") : nullptr;
  if (open == nullptr) fail("cannot load gRPC: {}. Install Tandem again", ::dlerror());
  return std::unique_ptr<FrameCall>(
      reinterpret_cast<decltype(&tandem_open_frame_call)>(open)(targets, secret));
}

}  // namespace tandem
