#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/file.h"

struct ssl_st;
struct ssl_ctx_st;

namespace tandem {

// One connection's TLS, as a filter on its bytes. It touches no socket, so it never waits.
class TlsSession {
 public:
  enum class State { kOpen, kClosedByClient, kPlainHttp, kFailed };

  explicit TlsSession(ssl_ctx_st& context);

  // Appends what `received` completes of the client's data to `plain`.
  State decrypt(std::string_view received, std::string& plain);
  // With kFailed.
  const std::string& failure() const { return failure_; }
  // Whether the handshake has bytes for the client, which encrypt() then gives.
  bool has_output() const;
  // Replaces the bytes of `output` from `first` on by what is to be sent. `last` says goodbye.
  void encrypt(std::string& output, std::size_t first, bool last);

 private:
  std::unique_ptr<ssl_st, void (*)(ssl_st*)> ssl_;
  std::string failure_;
};

// A server's certificate chain and key, from PEM files. Only one thread may use it.
class TlsIdentity {
 public:
  // Throws an Error that names the file at fault.
  TlsIdentity(std::filesystem::path certificate, std::filesystem::path key);

  // With the files as they now are, so a renewal needs no restart.
  TlsSession open_session();

 private:
  using Stamps = std::pair<std::optional<FileStamp>, std::optional<FileStamp>>;

  Stamps read_stamps() const { return {FileStamp::of(certificate_), FileStamp::of(key_)}; }
  std::shared_ptr<ssl_ctx_st> load() const;

  std::filesystem::path certificate_;
  std::filesystem::path key_;
  Stamps stamps_ = read_stamps();
  std::shared_ptr<ssl_ctx_st> context_ = load();
};

}  // namespace tandem
