#include "tls-context.h"

#include <array>

namespace millrace {
namespace {

using namespace openssl;

template <typename T, typename Free>
std::unique_ptr<T, Free> own(T* object, Free free) {
  return {object, free};
}

auto readerOf(const std::string& text) { return own(BIO_new_mem_buf(text.data(), text.size()), BIO_free); }

// Given no passphrase at all, OpenSSL would ask for one on the terminal.
void* passphraseOf(const TlsSettings& settings) { return const_cast<char*>(settings.passphrase.c_str()); }

bool useCertificates(Context* context, const TlsSettings& settings) {
  const auto pem = readerOf(settings.cert);
  const auto next = [&] {
    return own(PEM_read_bio_X509_AUX(pem.get(), nullptr, nullptr, passphraseOf(settings)), X509_free);
  };
  const auto first = next();
  if (!first || SSL_CTX_use_certificate(context, first.get()) != 1) return false;
  bool hasChain = false;
  while (const auto intermediate = next()) {
    if (SSL_CTX_ctrl(context, SSL_CTRL_CHAIN_CERT, 1, intermediate.get()) != 1) return false;
    hasChain = true;
  }
  if (!hasChain && !settings.issuersFile.empty()) SSL_CTX_load_verify_file(context, settings.issuersFile.c_str());
  // The end of the text is reported as an error. So is a file that cannot be read, of which Node has warned already.
  ERR_clear_error();
  return true;
}

bool useKey(Context* context, const TlsSettings& settings) {
  const auto pem = readerOf(settings.key);
  const auto key = own(PEM_read_bio_PrivateKey(pem.get(), nullptr, nullptr, passphraseOf(settings)), EVP_PKEY_free);
  return key && SSL_CTX_use_PrivateKey(context, key.get()) == 1;
}

bool useAlgorithms(Context* context, const TlsSettings& settings) {
  // A node that is to speak only TLS 1.3 has no older ciphers, and OpenSSL refuses an empty list.
  if (!settings.ciphers.empty() && SSL_CTX_set_cipher_list(context, settings.ciphers.c_str()) != 1) return false;
  if (!settings.cipherSuites.empty() && SSL_CTX_set_ciphersuites(context, settings.cipherSuites.c_str()) != 1) {
    return false;
  }
  auto* groups = const_cast<char*>(settings.groups.c_str());
  if (!settings.groups.empty() && SSL_CTX_ctrl(context, SSL_CTRL_SET_GROUPS_LIST, 0, groups) != 1) return false;
  return SSL_CTX_ctrl(context, SSL_CTRL_SET_MIN_PROTO_VERSION, settings.minVersion, nullptr) == 1 &&
         SSL_CTX_ctrl(context, SSL_CTRL_SET_MAX_PROTO_VERSION, settings.maxVersion, nullptr) == 1;
}

int selectHttp1(Ssl* /*ssl*/, const uint8_t** chosen, uint8_t* size, const uint8_t* offers, unsigned offersSize,
                void* /*argument*/) {
  static constexpr std::array<uint8_t, 9> kHttp1{8, 'h', 't', 't', 'p', '/', '1', '.', '1'};
  const int result =
      SSL_select_next_proto(const_cast<uint8_t**>(chosen), size, kHttp1.data(), kHttp1.size(), offers, offersSize);
  return result == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

}  // namespace

TlsContext makeTlsContext(const TlsSettings& settings) {
  ERR_clear_error();
  TlsContext owner(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  Context* context = owner.get();
  // The list of ciphers comes first, since it can set the security level that the certificate must meet.
  if (context == nullptr || !useAlgorithms(context, settings)) return nullptr;
  if (!useCertificates(context, settings) || !useKey(context, settings)) return nullptr;
  auto* ticketKeys = const_cast<uint8_t*>(settings.ticketKeys.data());
  if (SSL_CTX_ctrl(context, SSL_CTRL_SET_TLSEXT_TICKET_KEYS, settings.ticketKeys.size(), ticketKeys) != 1)
    return nullptr;

  SSL_CTX_set_options(context, SSL_OP_CIPHER_SERVER_PREFERENCE | SSL_OP_NO_RENEGOTIATION);
  SSL_CTX_set_alpn_select_cb(context, selectHttp1, nullptr);
  // Sessions resume from the tickets that clients keep, so the node keeps nothing for a client that has gone.
  SSL_CTX_ctrl(context, SSL_CTRL_SET_SESS_CACHE_MODE, SSL_SESS_CACHE_OFF, nullptr);
  SSL_CTX_ctrl(context, SSL_CTRL_MODE, SSL_MODE_RELEASE_BUFFERS, nullptr);
  // A read then returns after each key update, so that its cost can be counted.
  SSL_CTX_ctrl(context, SSL_CTRL_CLEAR_MODE, SSL_MODE_AUTO_RETRY, nullptr);
  return owner;
}

const char* takeTlsError() {
  const char* reason = ERR_reason_error_string(ERR_peek_error());
  ERR_clear_error();
  return reason == nullptr ? "unknown error" : reason;
}

}  // namespace millrace
