#pragma once

// The byte products of both x86 layers, which include this last.
//
// An integer dot product is finish(add(... add(start(correction), w, x) ...), correction). Each
// lane of w and x holds four bytes, and `correction` takes back what makes the weights unsigned.

namespace tandem {

static inline Ints start_int8(Ints correction) { return correction; }

#if defined(__AVX512VNNI__) || defined(__AVXVNNI__)

constexpr bool kNarrowSums = false;

static inline Ints add_int8(Ints sum, Words w, Words x) { return vpdpbusd(sum, w, x); }

static inline Ints start_narrow(Ints correction) { return correction; }
static inline Ints add_narrow(Ints sum, Words w, Words x) { return vpdpbusd(sum, w, x); }
static inline Ints finish_narrow(Ints sum, Ints /*correction*/) { return sum; }

#else

constexpr bool kNarrowSums = true;  // add_narrow() adds in 16 bits

// vpmaddubsw saturates at 16 bits, which no pair of Int8Inputs can make it reach.
static inline Ints add_int8(Ints sum, Words w, Words x) {
  return in_order(sum + add_pairs(multiply_byte_pairs(w, x)));
}

// Eight quads of 5-bit weights fit in 16 bits, as do four of 6-bit ones: 8 * 31 * 128.
static inline Ints start_narrow(Ints /*correction*/) { return Ints{}; }
static inline Ints add_narrow(Ints sum, Words w, Words x) {
  return in_order(Ints(Halves(sum) + multiply_byte_pairs(w, x)));
}
static inline Ints finish_narrow(Ints sum, Ints correction) {
  return add_pairs(Halves(sum)) + correction;
}

#endif

// As add_narrow(), for `w` up to 254. Only Arm needs another instruction for that.
static inline Ints add_unsigned(Ints sum, Words w, Words x) { return add_narrow(sum, w, x); }

}  // namespace tandem
