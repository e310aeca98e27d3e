#pragma once

// Moves tokens into and out of one head's part of an int8 page.

#include <cstddef>
#include <cstdint>

#include "ops/int8_cache.h"

namespace tandem {

void put_int8_key(Int8Head head, const std::int8_t* levels, std::uint16_t scale, std::byte* page,
                  int slot);
void put_int8_value(Int8Head head, const std::int8_t* levels, std::uint16_t scale, std::byte* page,
                    int slot);
// A token has Int8Head::token_bytes().
void export_int8_token(Int8Head head, const std::byte* page, int slot, std::byte* token);
void import_int8_token(Int8Head head, const std::byte* token, std::byte* page, int slot);
// Quickest where both slots are multiples of four.
void copy_int8_tokens(Int8Head head, const std::byte* from, int from_slot, int count, std::byte* to,
                      int to_slot);

}  // namespace tandem
