#pragma once

#include <cstdint>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace tandem {

// Tells the core that this thread is spinning.
inline void relax_processor() {
#ifdef __x86_64__
  _mm_pause();
#else
  asm volatile("yield");
#endif
}

// While it lives, this thread reads and writes denormal floats as zero, as vdpbf16ps always does.
class FlushDenormals {
 public:
  FlushDenormals() { write(saved_ | kFlushBits); }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;
  ~FlushDenormals() { write(saved_); }

 private:
#ifdef __x86_64__
  static constexpr std::uint64_t kFlushBits = 0x8040;  // MXCSR: FTZ and DAZ
  static std::uint64_t read() { return _mm_getcsr(); }
  static void write(std::uint64_t control) { _mm_setcsr(control); }
#else
  static constexpr std::uint64_t kFlushBits = 1 << 24;  // FPCR: FZ
  static std::uint64_t read() {
    std::uint64_t control = 0;
    asm volatile("mrs %0, fpcr" : "=r"(control));
    return control;
  }
  static void write(std::uint64_t control) { asm volatile("msr fpcr, %0" : : "r"(control)); }
#endif

  std::uint64_t saved_ = read();
};

}  // namespace tandem
