// Finds the driver, and only then loads Tandem's own CUDA library.

#include "backends/cuda/gpu.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "base/background_thread.h"
#include "base/error.h"
#include "base/file.h"

namespace tandem::cuda {
namespace {

constexpr const char* kNvidiaLibrary = "libcuda.so.1";
constexpr const char* kOwnLibrary = "libtandem-cuda.so";
// Names another in its place, which then needs no NVIDIA driver.
constexpr const char* kLibraryVariable = "TANDEM_CUDA_LIBRARY";
constexpr int kOldestArchitecture = 80;

// Libraries stay loaded, since CUDA's have threads of their own.
void* load_library(const char* name) { return ::dlopen(name, RTLD_NOW | RTLD_LOCAL); }

template <typename Function>
Function* find_function(void* library, const char* name) {
  void* address = ::dlsym(library, name);
  if (address == nullptr) fail("{}. Install the NVIDIA driver, or Tandem, again", ::dlerror());
  return reinterpret_cast<Function*>(address);
}

void require_gpu(int index) {
  void* nvidia = load_library(kNvidiaLibrary);
  if (nvidia == nullptr) fail("there is no NVIDIA driver ({}). Install one", ::dlerror());
  constexpr int kNoDevice = 100;  // CUDA_ERROR_NO_DEVICE
  const int status = find_function<int(unsigned)>(nvidia, "cuInit")(0);
  if (status != 0 && status != kNoDevice) {
    fail("the NVIDIA driver does not start (CUDA error {}). See whether nvidia-smi works", status);
  }
  int count = 0;
  if (status == 0) find_function<int(int*)>(nvidia, "cuDeviceGetCount")(&count);
  if (index >= count) {
    fail("there is no GPU {}: the NVIDIA driver shows {}. See nvidia-smi and CUDA_VISIBLE_DEVICES",
         index, count);
  }
}

std::filesystem::path find_own_library(int index) {
  if (const char* named = std::getenv(kLibraryVariable)) return named;
  require_gpu(index);
  if (!is_built()) {
    fail(
        "this Tandem was built without CUDA. Install a released package, or build it again with "
        "the CUDA toolkit");
  }
  return beside_program(kOwnLibrary);
}

void* load_own_library(int index) {
  void* library = load_library(find_own_library(index).c_str());
  if (library == nullptr) fail("cannot load Tandem's CUDA library: {}", ::dlerror());
  return library;
}

std::unique_ptr<Driver> open_driver(int index) {
  const StartsBackgroundThreads while_cuda_starts;
  void* library = load_own_library(index);
  const auto open =
      find_function<decltype(tandem_open_cuda_driver)>(library, "tandem_open_cuda_driver");
  try {
    return std::unique_ptr<Driver>(open(index));
  } catch (const std::runtime_error& error) {
    throw Error(error.what());
  }
}

}  // namespace

bool is_built() { return std::filesystem::exists(beside_program(kOwnLibrary)); }

bool has_driver() {
  return std::getenv(kLibraryVariable) != nullptr || load_library(kNvidiaLibrary) != nullptr;
}

int count_gpus() {
  const StartsBackgroundThreads while_cuda_starts;
  const auto count = find_function<decltype(tandem_count_cuda_devices)>(
      load_own_library(0), "tandem_count_cuda_devices");
  return std::max(1, count());
}

Gpu::Gpu(int index, Cpu& cpu)
    : driver_(open_driver(index)),
      cpu_(cpu),
      kernels_name_(fmt::format("sm_{}", info().architecture)) {
  if (info().architecture < kOldestArchitecture) {
    fail("the {} is too old: Tandem needs Ampere (compute capability 8.0) or newer", info().name);
  }
}

}  // namespace tandem::cuda
