#include "base/sha256.h"

#include <openssl/evp.h>

#include <memory>

#include "base/error.h"

namespace tandem {

Sha256 sha256_of(std::initializer_list<std::string_view> parts) {
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> state(EVP_MD_CTX_new(),
                                                                      EVP_MD_CTX_free);
  if (!state || EVP_DigestInit(state.get(), EVP_sha256()) != 1) fail("OpenSSL lacks SHA-256");
  for (const std::string_view part : parts) {
    const std::uint64_t size = part.size();
    EVP_DigestUpdate(state.get(), &size, sizeof size);
    EVP_DigestUpdate(state.get(), part.data(), part.size());
  }
  Sha256 digest{};
  EVP_DigestFinal(state.get(), digest.data(), nullptr);
  return digest;
}

}  // namespace tandem
