// Prints the operations a second at which x86 without VNNI can sum byte products in 32 bits. That
// takes three instructions, and the peak of `tandem bench` only the two that sum in 16 bits.
// Usage: exact_peak VECTOR_BITS THREADS

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

namespace {

constexpr int kSums = 12;
constexpr int kRounds = 4'000'000;
constexpr int kTrials = 9;

#ifdef __x86_64__
// In assembly, since the compiler would find the products equal. The values do not matter.
#define TANDEM_EXACT_SUMS(r)                                                                \
  asm volatile(                                                                             \
      ".irp sum,0,1,2,3,4,5,6,7,8,9,10,11\n"                                                \
      "vpmaddubsw %%" r "14, %%" r "14, %%" r                                               \
      "12\n"                                                                                \
      "vpmaddwd %%" r "15, %%" r "12, %%" r                                                 \
      "12\n"                                                                                \
      "vpaddd %%" r "12, %%" r "\\sum, %%" r                                                \
      "\\sum\n"                                                                             \
      ".endr" ::                                                                            \
          : "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", \
            "xmm10", "xmm11", "xmm12")
#else
#define TANDEM_EXACT_SUMS(r) std::abort()
#endif

void sum_in_256_bits() {
  for (int round = 0; round < kRounds; ++round) TANDEM_EXACT_SUMS("ymm");
}

void sum_in_512_bits() {
  for (int round = 0; round < kRounds; ++round) TANDEM_EXACT_SUMS("zmm");
}

double seconds_on(long threads, void (*work)()) {
  const auto start = std::chrono::steady_clock::now();
  std::vector<std::jthread> running(threads);
  for (std::jthread& thread : running) thread = std::jthread(work);
  running.clear();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

int main(int argc, char** argv) {
  const long bits = argc == 3 ? std::strtol(argv[1], nullptr, 10) : 0;
  const long threads = argc == 3 ? std::strtol(argv[2], nullptr, 10) : 0;
  if ((bits != 256 && bits != 512) || threads < 1) {
    std::fputs("usage: exact_peak 256|512 THREADS\n", stderr);
    return 2;
  }
  const double operations = 2.0 * kSums * kRounds * static_cast<double>(bits * threads) / 8;
  double best = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    best = std::max(
        best, operations / seconds_on(threads, bits == 256 ? sum_in_256_bits : sum_in_512_bits));
  }
  std::printf("%.0f\n", best);
}
