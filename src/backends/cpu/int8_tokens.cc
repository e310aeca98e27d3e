#include "backends/cpu/int8_tokens.h"

#include <cstring>

namespace tandem {
namespace {

constexpr int kQuadBytes = 4;
constexpr int kKeyStride = kPageTokens * kQuadBytes;
constexpr int kScaleBytes = sizeof(std::uint16_t);

template <int kBytes>
void copy_strided(const void* from, int from_stride, int count, void* to, int to_stride) {
  for (int i = 0; i < count; ++i) {
    std::memcpy(static_cast<std::byte*>(to) + i * to_stride,
                static_cast<const std::byte*>(from) + i * from_stride, kBytes);
  }
}

template <int kTokens>
void copy_run(Int8Head head, const std::byte* from, int from_slot, std::byte* to, int to_slot) {
  copy_strided<kTokens * kQuadBytes>(from + head.key_at(from_slot, 0), kKeyStride, head.size / 4,
                                     to + head.key_at(to_slot, 0), kKeyStride);
  copy_strided<kTokens>(from + head.value_at(from_slot, 0), kQuadBytes, head.size,
                        to + head.value_at(to_slot, 0), kQuadBytes);
  copy_strided<kTokens * kScaleBytes>(from + head.key_scale_at(from_slot),
                                      kPageTokens * kScaleBytes, 2, to + head.key_scale_at(to_slot),
                                      kPageTokens * kScaleBytes);
}

}  // namespace

void put_int8_key(Int8Head head, const std::int8_t* levels, std::uint16_t scale, std::byte* page,
                  int slot) {
  for (int i = 0; i < head.size; i += 4) {
    std::uint32_t quad = 0;
    std::memcpy(&quad, levels + i, kQuadBytes);
    quad ^= 0x80808080;
    std::memcpy(page + head.key_at(slot, i), &quad, kQuadBytes);
  }
  std::memcpy(page + head.key_scale_at(slot), &scale, kScaleBytes);
}

void put_int8_value(Int8Head head, const std::int8_t* levels, std::uint16_t scale, std::byte* page,
                    int slot) {
  copy_strided<1>(levels, 1, head.size, page + head.value_at(slot, 0), kQuadBytes);
  std::memcpy(page + head.value_scale_at(slot), &scale, kScaleBytes);
}

void export_int8_token(Int8Head head, const std::byte* page, int slot, std::byte* token) {
  copy_strided<kQuadBytes>(page + head.key_at(slot, 0), kKeyStride, head.size / 4, token,
                           kQuadBytes);
  copy_strided<1>(page + head.value_at(slot, 0), kQuadBytes, head.size, token + head.size, 1);
  copy_strided<kScaleBytes>(page + head.key_scale_at(slot), kPageTokens * kScaleBytes, 2,
                            token + 2 * head.size, kScaleBytes);
}

void import_int8_token(Int8Head head, const std::byte* token, std::byte* page, int slot) {
  copy_strided<kQuadBytes>(token, kQuadBytes, head.size / 4, page + head.key_at(slot, 0),
                           kKeyStride);
  copy_strided<1>(token + head.size, 1, head.size, page + head.value_at(slot, 0), kQuadBytes);
  copy_strided<kScaleBytes>(token + 2 * head.size, kScaleBytes, 2, page + head.key_scale_at(slot),
                            kPageTokens * kScaleBytes);
}

void copy_int8_tokens(Int8Head head, const std::byte* from, int from_slot, int count, std::byte* to,
                      int to_slot) {
  int done = 0;
  for (; from_slot % 4 == 0 && to_slot % 4 == 0 && done + 4 <= count; done += 4)
    copy_run<4>(head, from, from_slot + done, to, to_slot + done);
  for (; done < count; ++done) copy_run<1>(head, from, from_slot + done, to, to_slot + done);
}

}  // namespace tandem
