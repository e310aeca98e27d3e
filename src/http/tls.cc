#include "http/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <array>
#include <system_error>

#include "base/error.h"
#include "base/log.h"

namespace tandem {
namespace {

// The first is the cause, and the others say what failed because of it.
std::string take_openssl_error() {
  const unsigned long error = ERR_get_error();
  ERR_clear_error();
  if (ERR_SYSTEM_ERROR(error)) return std::generic_category().message(ERR_GET_REASON(error));
  const char* reason = ERR_reason_error_string(error);
  return reason != nullptr ? reason : "an unknown error";
}

// Else OpenSSL would ask on the terminal.
int give_no_passphrase(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*context*/) {
  return -1;
}

}  // namespace

TlsSession::TlsSession(ssl_ctx_st& context) : ssl_(SSL_new(&context), SSL_free) {
  if (!ssl_) fail("cannot start TLS: {}", take_openssl_error());
  SSL_set_bio(ssl_.get(), BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
  SSL_set_accept_state(ssl_.get());
}

TlsSession::State TlsSession::decrypt(std::string_view received, std::string& plain) {
  ERR_clear_error();
  BIO_write(SSL_get_rbio(ssl_.get()), received.data(), static_cast<int>(received.size()));
  std::array<char, SSL3_RT_MAX_PLAIN_LENGTH> record;
  int size = 0;
  while ((size = SSL_read(ssl_.get(), record.data(), record.size())) > 0)
    plain.append(record.data(), size);
  const int outcome = SSL_get_error(ssl_.get(), size);
  if (outcome == SSL_ERROR_WANT_READ) return State::kOpen;
  if (outcome == SSL_ERROR_ZERO_RETURN) return State::kClosedByClient;
  const bool plain_http = ERR_GET_REASON(ERR_peek_error()) == SSL_R_HTTP_REQUEST;
  failure_ = take_openssl_error();
  return plain_http ? State::kPlainHttp : State::kFailed;
}

bool TlsSession::has_output() const { return BIO_ctrl_pending(SSL_get_wbio(ssl_.get())) > 0; }

void TlsSession::encrypt(std::string& output, std::size_t first, bool last) {
  std::string records;
  const auto collect = [&] {
    const std::size_t end = records.size();
    const std::size_t size = BIO_ctrl_pending(SSL_get_wbio(ssl_.get()));
    records.resize(end + size);
    BIO_read(SSL_get_wbio(ssl_.get()), records.data() + end, static_cast<int>(size));
  };
  // One record at a time, since OpenSSL's buffer never shrinks.
  for (std::size_t written = 0, at = first; at < output.size(); at += written) {
    if (SSL_write_ex(ssl_.get(), &output[at], output.size() - at, &written) != 1) break;
    collect();
  }
  if (last && (SSL_get_shutdown(ssl_.get()) & SSL_SENT_SHUTDOWN) == 0) SSL_shutdown(ssl_.get());
  collect();
  output.replace(first, output.npos, records);
}

TlsIdentity::TlsIdentity(std::filesystem::path certificate, std::filesystem::path key)
    : certificate_(std::move(certificate)), key_(std::move(key)) {}

TlsSession TlsIdentity::open_session() {
  if (const Stamps now = read_stamps(); now != std::exchange(stamps_, now)) {
    try {
      context_ = load();
      log_info("the TLS certificate has been renewed");
    } catch (const Error& error) {
      // The other file may be about to change too.
      log_warning("the earlier TLS certificate stays in use: {}", error.what());
    }
  }
  return TlsSession(*context_);
}

std::shared_ptr<ssl_ctx_st> TlsIdentity::load() const {
  ERR_clear_error();
  std::shared_ptr<SSL_CTX> owner(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  SSL_CTX* context = owner.get();
  if (context == nullptr) fail("cannot start TLS: {}", take_openssl_error());
  SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  SSL_CTX_set_cipher_list(context, "ECDHE+AESGCM:ECDHE+CHACHA20");  // for TLS 1.2
  SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
  SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_RELEASE_BUFFERS);
  SSL_CTX_set_default_passwd_cb(context, give_no_passphrase);
  // In this order, a key that is not the certificate's fails only the last check.
  if (SSL_CTX_use_PrivateKey_file(context, key_.c_str(), SSL_FILETYPE_PEM) != 1) {
    fail("cannot use {} as --tls-key: {}. Give a private key in PEM, without a passphrase",
         printable(key_.string()), take_openssl_error());
  }
  if (SSL_CTX_use_certificate_chain_file(context, certificate_.c_str()) != 1) {
    fail("cannot use {} as --tls-cert: {}. Give the certificate and its chain in PEM",
         printable(certificate_.string()), take_openssl_error());
  }
  if (SSL_CTX_check_private_key(context) != 1) {
    fail("{} is not the key of {}. Give a --tls-key and a --tls-cert that belong together",
         printable(key_.string()), printable(certificate_.string()));
  }
  return owner;
}

}  // namespace tandem
